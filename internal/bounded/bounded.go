// Package bounded decodes lists that another machine wrote. A limit on bytes is not
// enough: the three of "{}," become a whole struct, a hundred times their size.
package bounded

import (
	"encoding/json"
	"fmt"
)

// Max is the most items of a List.
const Max = 1000

// List is a slice that refuses a JSON array of more than Max items, before it makes any.
type List[T any] []T

// skipped takes no memory, however many there are.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// UnmarshalJSON implements json.Unmarshaler.
func (l *List[T]) UnmarshalJSON(data []byte) error {
	var items []skipped
	if err := json.Unmarshal(data, &items); err != nil {
		return err
	}
	if len(items) > Max {
		return fmt.Errorf("a list has %d items, and the limit is %d", len(items), Max)
	}
	return json.Unmarshal(data, (*[]T)(l))
}

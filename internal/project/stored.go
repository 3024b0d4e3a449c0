package project

import (
	"sandboxd/internal/dirs"
	"sandboxd/policy"
)

// Stored returns what AddRules has stored for exactly this root.
func Stored(d dirs.Dirs, root string) (policy.File, error) {
	record, err := readRecord[addedRules](recordPath(d.Rules(), root))
	if err != nil || record == nil {
		return policy.File{}, err
	}
	return record.parse(true)
}

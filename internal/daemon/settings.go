package daemon

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
)

// settings is the user's daemon.toml.
type settings struct {
	Metrics string `toml:"metrics"`
}

func readSettings(d dirs.Dirs) (s settings, err error) {
	path := filepath.Join(d.Config, "daemon.toml")
	data, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	err = toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff")))).DisallowUnknownFields().Decode(&s)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		err = fmt.Errorf("unknown key %s", strings.Join(unknown.Errors[0].Key(), "."))
	}
	if err != nil {
		return s, hint.Wrap(fmt.Errorf("%s: %w", path, err), `it can hold a line such as metrics = "127.0.0.1:9464"`)
	}
	return s, nil
}

package registry

import (
	"os"
	"strings"

	"sandboxd/internal/layout"
)

func apt() tool {
	return tool{
		program:  "apt-get",
		variable: func(string) bool { return false },
		settings: func(string, layout.Environ) []Settings { return nil },
		system:   []string{"/etc/apt/*", "/etc/apt/sources.list.d/*", "/etc/apt/apt.conf.d/*", "/etc/apt/mirrors/*"},
		ask:      askApt,
	}
}

func askApt(s session) (Answer, error) {
	out, err := s.run(s.users, "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
	if err != nil {
		return Answer{}, err
	}
	var d draft
	for source := range strings.FieldsSeq(string(out)) {
		addresses := []string{source}
		if path, ok := strings.CutPrefix(source, "mirror+file:"); ok {
			list, err := os.ReadFile(strings.TrimSuffix(path, "/"))
			if err != nil {
				return Answer{}, err
			}
			addresses = mirrors(string(list))
		}
		for _, address := range addresses {
			if !strings.HasPrefix(address, "http") { // a disc or a folder
				continue
			}
			if _, err := d.allow(address, true); err != nil {
				return Answer{}, err
			}
		}
	}
	return d.answer(), nil
}

// mirrors returns the first word of each line: an address, or the start of a comment.
func mirrors(list string) []string {
	var words []string
	for line := range strings.Lines(list) {
		if fields := strings.Fields(line); len(fields) > 0 {
			words = append(words, fields[0])
		}
	}
	return words
}

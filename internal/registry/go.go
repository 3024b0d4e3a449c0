package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/layout"
)

func goVariables() []string {
	return []string{"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"}
}

func golang() tool {
	return tool{
		program:  "go",
		variable: func(name string) bool { return slices.Contains(goVariables(), name) },
		settings: func(home string, env layout.Environ) []Settings {
			path := cmp.Or(env.Get("GOENV"), filepath.Join(cmp.Or(env.Get("XDG_CONFIG_HOME"), home+"/.config"), "go/env"))
			if !filepath.IsAbs(path) { // "off"
				return nil
			}
			return []Settings{{Path: path, variable: "GOENV"}}
		},
		ask: askGo,
	}
}

func goEnv(s session, env layout.Environ) (map[string]string, error) {
	env = slices.Clone(env)
	env.Set("GOTOOLCHAIN", "local") // any other would be downloaded
	out, err := s.run(env, append([]string{"env", "-json"}, goVariables()...)...)
	if err != nil {
		return nil, err
	}
	var values map[string]string
	if err := json.Unmarshal(out, &values); err != nil {
		return nil, fmt.Errorf("go's list of settings: %w", err)
	}
	return values, nil
}

func askGo(s session) (Answer, error) {
	values, err := goEnv(s, s.users)
	if err != nil {
		return Answer{}, err
	}
	defaults, err := goEnv(s, s.plain)
	if err != nil {
		return Answer{}, err
	}
	var d draft
	if values["GOPROXY"], err = d.addProxies(values["GOPROXY"], defaults["GOPROXY"]); err != nil {
		return Answer{}, fmt.Errorf("GOPROXY: %w", err)
	}
	if values["GOSUMDB"], err = d.addSumDB(values["GOSUMDB"], defaults["GOSUMDB"]); err != nil {
		return Answer{}, fmt.Errorf("GOSUMDB: %w", err)
	}
	for _, name := range goVariables() {
		if values[name] != "" {
			d.env = append(d.env, name+"="+values[name])
		}
	}
	return d.answer(), nil
}

// addProxies keeps the list's commas and bars, which say when to try the next entry.
func (d *draft) addProxies(list, usual string) (string, error) {
	var clean strings.Builder
	for list != "" {
		entry, separator := list, ""
		if i := strings.IndexAny(list, ",|"); i >= 0 {
			entry, separator = list[:i], list[i:i+1]
		}
		list, entry = list[len(entry)+len(separator):], strings.TrimSpace(entry)
		if entry != "" && entry != "direct" && entry != "off" && !strings.HasPrefix(entry, "file:") {
			var err error
			if entry, err = d.add(withScheme(entry), !slices.Contains(strings.Split(usual, ","), entry)); err != nil {
				return "", err
			}
		}
		clean.WriteString(entry + separator)
	}
	return clean.String(), nil
}

// addSumDB reads "off", or NAME[+KEY] [URL].
func (d *draft) addSumDB(setting, usual string) (string, error) {
	words := strings.Fields(setting)
	if len(words) == 0 || words[0] == "off" {
		return setting, nil
	}
	if len(words) == 1 {
		name, _, _ := strings.Cut(words[0], "+")
		_, err := d.add(withScheme(name), setting != usual)
		return words[0], err
	}
	address, err := d.add(withScheme(words[1]), true)
	return words[0] + " " + address, err
}

func withScheme(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return "https://" + address
}

package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
)

// npmrc is the sandbox's global configuration. A variable would outrank the
// project's own .npmrc, and send its private package names to another registry.
const npmrc = "sandboxd.npmrc"

func npm() tool {
	return tool{
		program: "npm",
		variable: func(name string) bool {
			key, ok := strings.CutPrefix(strings.ToLower(name), "npm_config_")
			return ok && (isRegistryKey(key) || key == "cafile")
		},
		settings: npmSettings,
		system:   []string{"/etc/npmrc"},
		ask:      askNPM,
	}
}

func isRegistryKey(key string) bool {
	return key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
}

func npmVariable(env layout.Environ, key string) string {
	return cmp.Or(env.Get("npm_config_"+key), env.Get("NPM_CONFIG_"+strings.ToUpper(key)))
}

func npmSettings(home string, env layout.Environ) []Settings {
	user := cmp.Or(npmVariable(env, "userconfig"), filepath.Join(home, ".npmrc"))
	global, prefix := npmVariable(env, "globalconfig"), npmVariable(env, "prefix")
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		if path := filepath.Join(dir, "node"); prefix == "" && isProgram(path) {
			node, _ := filepath.EvalSymlinks(path) // it exists
			prefix = filepath.Dir(filepath.Dir(node))
		}
	}
	return slices.DeleteFunc([]Settings{
		{Path: user, variable: "npm_config_userconfig"},
		{Path: cmp.Or(global, filepath.Join(prefix, "etc/npmrc")), variable: "npm_config_globalconfig"},
	}, func(s Settings) bool { return !filepath.IsAbs(s.Path) })
}

// npmConfig returns the settings whose values are text.
func npmConfig(s session, env layout.Environ) (map[string]string, error) {
	out, err := s.run(env, "config", "list", "--json", "--no-update-notifier")
	if err != nil {
		return nil, err
	}
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(out, &raw); err != nil {
		return nil, fmt.Errorf("npm's list of settings: %w", err)
	}
	config := map[string]string{}
	for key, value := range raw {
		var text string
		if json.Unmarshal(value, &text) == nil {
			config[key] = text
		}
	}
	return config, nil
}

func askNPM(s session) (Answer, error) {
	config, err := npmConfig(s, s.users)
	if err != nil {
		return Answer{}, err
	}
	if config["registry"] == "" {
		return Answer{}, hint.Wrap(errors.New("npm will not say what its registry is, as happens when the URL holds a password or token"),
			"move the credential out of the URL, to a //HOST/:_auth or //HOST/:_authToken line of your .npmrc")
	}
	defaults, err := npmConfig(s, append(slices.Clone(s.plain), "npm_config_globalconfig=/dev/null"))
	if err != nil {
		return Answer{}, err
	}
	d := draft{uploads: true, env: []string{"npm_config_globalconfig=/etc/" + npmrc}}
	var file strings.Builder
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if !isRegistryKey(key) {
			continue
		}
		address, err := d.add(config[key], config[key] != defaults["registry"])
		if err != nil {
			return Answer{}, fmt.Errorf("npm's %s: %w", key, err)
		}
		fmt.Fprintf(&file, "%s=%q\n", key, address)
		if key == "registry" && npmVariable(s.users, key) != "" {
			d.env = append(d.env, "npm_config_registry="+address)
		}
	}
	if path := config["cafile"]; filepath.IsAbs(path) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			d.read = append(d.read, path)
			fmt.Fprintf(&file, "cafile=%q\n", path)
		}
	}
	answer := d.answer()
	answer.Etc = map[string][]byte{npmrc: []byte(file.String())}
	return answer, nil
}

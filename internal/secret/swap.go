package secret

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sandboxd/policy"
)

// Keys are the secrets as they bear on one connection.
type Keys struct {
	vault   *Vault
	usable  []*secret // may be sent on it
	headers []string  // folded
	mask    *Mask     // of all the host's secrets
	names   []string
}

// At returns the keys for a connection, or nil if its host has no secret.
// Unless the connection is verified TLS, none of them is usable.
func (v *Vault) At(target policy.Target, verified bool) *Keys {
	k := &Keys{vault: v}
	var own []*secret
	for _, s := range v.secrets {
		if !slices.ContainsFunc(s.Sites, func(site policy.Site) bool { return policy.Site{Hosts: site.Hosts}.Covers(target) }) {
			continue
		}
		own, k.names = append(own, s), append(k.names, "$"+s.Name)
		for _, name := range s.Headers {
			k.headers = append(k.headers, FoldName(name))
		}
		if verified && !s.withheld && slices.ContainsFunc(s.Sites, func(site policy.Site) bool { return site.Covers(target) }) {
			k.usable = append(k.usable, s)
		}
	}
	if own == nil {
		return nil
	}
	if k.mask = v.mask; len(own) < len(v.secrets) {
		k.mask = newMask(own)
	}
	return k
}

// Use is what a request made of the keys.
type Use struct {
	Names []string // of the secrets that it now carries
	Mask  *Mask    // for its response
}

// Swap puts values in place of the stand-ins in a request's credentials. A
// stand-in that is not usable stays as it is. Any other credential is an error,
// and the request must not be sent.
func (k *Keys) Swap(r *http.Request) (Use, error) {
	s := swap{Keys: k, use: Use{Mask: k.mask}}
	for key, value := range Fields(r.URL.RawQuery) {
		if isCredentialKey(key, value) && k.vault.standingFor(value) == nil {
			return Use{}, k.foreign("its query's field " + key)
		}
	}
	for name := range r.Trailer {
		if folded := FoldName(name); folded == "cookie" || k.carries(folded) {
			return Use{}, k.foreign("its trailer " + name)
		}
	}
	for name, values := range r.Header {
		exchange := s.credential
		if folded := FoldName(name); folded == "cookie" {
			exchange = s.cookies
		} else if !k.carries(folded) {
			continue
		}
		for i, value := range values {
			var ok bool
			if values[i], ok = exchange(value); !ok {
				return Use{}, k.foreign("its header " + name)
			} else if s.logins > maxLogins {
				return Use{}, fmt.Errorf("the request has more than %d Basic logins", maxLogins)
			}
		}
	}
	slices.Sort(s.use.Names)
	s.use.Names = slices.Compact(s.use.Names)
	return s.use, nil
}

func (k *Keys) carries(header string) bool {
	return isCredentialHeader(header) || slices.Contains(k.headers, header)
}

func (k *Keys) foreign(where string) error {
	return fmt.Errorf("the request has a credential in %.80s, and this host takes only the one in %s", where, strings.Join(k.names, " or "))
}

// KeepsCookie reports whether a Set-Cookie, once masked, may reach the sandbox.
// Any but a stand-in could be a session that the secret has opened.
func (k *Keys) KeepsCookie(line string) bool {
	cookie, err := http.ParseSetCookie(line)
	return err == nil && (cookie.Value == "" || k.vault.standingFor(k.mask.Text(cookie.Value)) != nil)
}

func (v *Vault) standingFor(text string) *secret {
	if i := slices.IndexFunc(v.secrets, func(s *secret) bool { return s.standIn == text }); i >= 0 {
		return v.secrets[i]
	}
	return nil
}

// maxLogins bounds the masking of a response, since each is one more text to look for.
const maxLogins = 8

type swap struct {
	*Keys
	use    Use
	logins int
}

// token swaps a text that is a stand-in and nothing else.
func (s *swap) token(text string) (string, bool) {
	swapped := text
	for _, secret := range s.usable {
		if secret.standIn == text {
			swapped, s.use.Names = secret.value, append(s.use.Names, secret.Name)
		}
	}
	return swapped, s.vault.standingFor(text) != nil
}

func (s *swap) credential(value string) (string, bool) {
	for _, secret := range s.vault.secrets {
		if before, after, ok := strings.Cut(value, secret.standIn); ok && isScheme(before) && (after == "" || after == `"`) {
			token, _ := s.token(secret.standIn)
			return before + token + after, true
		}
	}
	scheme, encoded, _ := strings.Cut(value, " ")
	switch strings.ToLower(scheme) {
	case "basic":
		return s.basic(value, strings.TrimSpace(encoded))
	case "", "bearer", "token":
		return value, encoded == "" // from a client whose variable is empty
	}
	return value, false
}

func (s *swap) basic(header, encoded string) (string, bool) {
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return header, false
	}
	login, ok := s.token(string(decoded))
	if !ok {
		user, password, _ := strings.Cut(login, ":")
		user, userIsOurs := s.token(user)
		password, passwordIsOurs := s.token(password)
		ok = (userIsOurs || passwordIsOurs && isUserName(user) || user == "") && (passwordIsOurs || isNoPassword(password))
		login = user + ":" + password
	}
	if !ok || strings.TrimSuffix(login, ":") == strings.TrimSuffix(string(decoded), ":") {
		return header, ok
	}
	s.logins++
	sent := base64.StdEncoding.EncodeToString([]byte(login))
	s.use.Mask = s.use.Mask.with(strings.TrimRight(sent, "="), strings.TrimRight(encoded, "="))
	return "Basic " + sent, true
}

func (s *swap) cookies(header string) (string, bool) {
	cookies := strings.Split(header, ";")
	for i, cookie := range cookies {
		name, value, _ := strings.Cut(strings.TrimRight(cookie, " "), "=")
		if value == "" {
			continue
		}
		token, ok := s.token(value)
		if !ok {
			return header, false
		}
		cookies[i] = name + "=" + token
	}
	return strings.Join(cookies, ";"), true
}

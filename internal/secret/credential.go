package secret

import (
	"net/url"
	"slices"
	"strings"
)

// FoldName spells a header's name or a query's key as lenient servers read it.
func FoldName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '.' {
			return '-'
		}
		return r
	}, strings.ToLower(name))
}

// isCredentialHeader goes by the last word of a folded name, since every
// service has a header of its own: x-api-key, private-token, x-vault-token.
func isCredentialHeader(name string) bool {
	words := strings.Split(name, "-")
	last := words[len(words)-1]
	switch {
	case slices.Contains(words, "meta"): // stored with an upload, and handed to anyone who reads it
		return false
	case last == "key", last == "token":
		return !slices.ContainsFunc(words, func(word string) bool {
			switch word {
			case "idempotency", "idempotence", "websocket", "cache", "surrogate", "partition", "routing", "public", "object", "encryption",
				"page", "next", "continuation", "cursor", "sync", "lock", "request", "csrf", "xsrf":
				return true
			}
			return false
		})
	}
	switch last {
	case "authorization", "authentication", "auth", "apikey", "apitoken", "authtoken", "accesstoken", "accesskey",
		"secret", "password", "credential", "credentials", "jwt":
		return name != "proxy-authorization" // which goes no further
	}
	return name == "x-registry-config"
}

// isCredentialKey reports whether a field of a query would log its sender in.
func isCredentialKey(key, value string) bool {
	const tokenLike = 20
	switch strings.ReplaceAll(key, "-", "") {
	case "accesstoken", "oauthtoken", "authtoken", "apitoken", "bearertoken", "privatetoken", "jobtoken", "apikey", "xapikey",
		"xgoogapikey", "subscriptionkey", "clientsecret", "password", "authorization", "$httpheaders",
		"xamzcredential", "xgoogcredential", "awsaccesskeyid", "googleaccessid":
		return value != ""
	case "key", "$key", "token", "auth", "sig", "jwt": // which also name ordinary things
		return len(value) >= tokenLike
	}
	return false
}

// Fields yields a query's folded keys and its values. Unlike url.ParseQuery it
// leaves nothing out, and also divides at ";", as some servers do.
func Fields(query string) func(yield func(key, value string) bool) {
	plain := func(text string) string {
		if unescaped, err := url.QueryUnescape(text); err == nil {
			return unescaped
		}
		return text
	}
	return func(yield func(key, value string) bool) {
		for field := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
			key, value, _ := strings.Cut(field, "=")
			key, _, _ = strings.Cut(strings.TrimSpace(plain(key)), "[")
			if !yield(FoldName(key), plain(value)) {
				return
			}
		}
	}
}

// isScheme reports whether text is no more than may come before a token:
// "Bearer ", "token " or `Token token="`.
func isScheme(text string) bool {
	const longest = 20
	words := strings.Fields(strings.TrimRight(text, `="`))
	return len(words) <= 2 && (text == "" || strings.ContainsAny(text[len(text)-1:], ` ="`)) &&
		!slices.ContainsFunc(words, func(w string) bool { return len(w) > longest || strings.Trim(w, lower+upper+"-_") != "" })
}

// isUserName reports whether Basic's first half is no token. Git hosts take one there.
func isUserName(user string) bool {
	const longest, classicToken = 254, 40
	return len(user) <= longest && publicPrefix(user) == "" && (len(user) < classicToken || strings.Contains(user, "@"))
}

// isNoPassword reports whether Basic's second half is one of the fillers that follow a token.
func isNoPassword(password string) bool {
	return slices.Contains([]string{"", "x", "x-oauth-basic", "api_token"}, strings.ToLower(password))
}

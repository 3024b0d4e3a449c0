package registry

import "testing"

func TestTokensInAPathAreToldFromNames(t *testing.T) {
	for path, want := range map[string]bool{
		"/": false,
		"/artifactory/api/npm/npm-virtual-2024-v2/":                               false,
		"/repository/MyCompanyNpmFeedProd/":                                       false,
		"/api/v4/projects/1234567890123456/packages/npm/":                         false,
		"/acme/3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c/_packaging/web/npm/registry/": false,
		"/F/web/auth/3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c/npm/":                   true,
		"/Kx7pQm2RtYw9LbNc/acme/web/npm/":                                         true,
		"/sYpqRtXbnMwzKfHdjTvc/acme/":                                             true,
		"/9f86d081884c7d659a2feaa0c55ad015":                                       true,
	} {
		if got := holdsToken(path); got != want {
			t.Errorf("%s: got %v, want %v", path, got, want)
		}
	}
}

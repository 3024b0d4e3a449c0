package cli

import (
	"fmt"

	"sandboxd/policy"
)

// request is what policy check is asked about. Its method is "" for a connection.
type request struct {
	target       policy.Target
	method, path string
}

func parseRequest(args []string) (r request, err error) {
	if len(args) == 1 {
		if r.target, err = policy.ParseTarget(args[0]); err == nil {
			return r, nil
		}
		if _, path, urlErr := policy.ParseURL(args[0]); urlErr != nil || path == "/" {
			return r, err
		}
		args = []string{"GET", args[0]}
	}
	if r.method, err = policy.ParseMethod(args[0]); err == nil {
		r.target, r.path, err = policy.ParseURL(args[1])
	}
	return r, err
}

// judge adds what the HTTP rules say to the verdict on a connection.
func (r request) judge(v *verdict, rules []policy.HTTPRule) {
	in := policy.Inspect(rules, nil)
	v.Method, v.Path = r.method, r.path
	if v.Verdict != "allow" || !in.Covers(r.target.Name()) {
		return
	}
	if r.method == "" {
		v.Detail += ", but only for the requests that its HTTP rules allow; to check one, give a method and a URL"
		return
	}
	d := in.Decide(r.target, r.method, r.path)
	v.Path, v.Reason, v.Rule, v.Origin = d.Path, d.Reason, d.Rule, d.Origin.String()
	if d.Allowed {
		v.Detail = fmt.Sprintf("%s %s is allowed by the HTTP rule %s (%s)", r.method, d.Path, d.Rule, d.Origin)
	} else {
		v.Verdict, v.Detail, v.Route = "deny", d.Detail, ""
	}
}

package serving

import "slices"

// Shared is an agent of the owner's that those who are served agents may watch.
type Shared struct {
	ID    string `json:"id"`
	Name  string `json:"name"` // when it was shared; for people only
	Drive bool   `json:"drive"`
}

// Share adds an agent, or changes its terms.
func (s *Settings) Share(a Shared) {
	s.Unshare(func(old Shared) bool { return old.ID == a.ID })
	s.Shared = append(s.Shared, a)
}

// Unshare takes back the agents that match.
func (s *Settings) Unshare(match func(Shared) bool) {
	s.Shared = slices.DeleteFunc(slices.Clone(s.Shared), match)
}

package worktree

// Possible says why workDir can have no worktree, if it belongs to no usable repository.
func (s Store) Possible(workDir string) error {
	_, _, err := s.locate(workDir)
	return err
}

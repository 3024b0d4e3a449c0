package layout

import (
	"fmt"
	"os"
)

// keepLoginPath makes login shells, in which agents run their commands, keep
// the user's PATH. Debian's /etc/profile replaces it, and the dotfiles that
// would put a version manager back are not in the private home.
func keepLoginPath(etc map[string][]byte) {
	const path = "/etc/profile"
	if info, err := os.Stat(path); err != nil || info.Mode()&0o004 == 0 {
		return
	}
	if profile, err := os.ReadFile(path); err == nil {
		etc["profile"] = fmt.Appendf(nil, `sandboxd_path=$PATH
%s
case $PATH in "$sandboxd_path"*) ;; *) PATH=$sandboxd_path:$PATH ;; esac
unset sandboxd_path
`, profile)
	}
}

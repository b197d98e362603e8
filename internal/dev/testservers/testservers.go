// Package testservers starts the real servers that only tests need, as package servers starts the shop's.
package testservers

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// workspaceFor finds a program and makes a folder for it. tool is the program's name in scripts/tools.sh.
func workspaceFor(program, tool string) (w *servers.Workspace, path string, err error) {
	found := servers.Find(program)
	if len(found) == 0 {
		return nil, "", fmt.Errorf("%s is not installed; install it with `. scripts/tools.sh; need_tools %s`", program, tool)
	}
	w, err = servers.NewWorkspace(program)
	return w, found[0], err
}

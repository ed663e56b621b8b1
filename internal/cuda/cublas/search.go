package cublas

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// systemPrefix is where the toolkit is installed, and pip's packages for all users.
const systemPrefix = "/usr/local"

func fileName(release int) string { return fmt.Sprint("libcublasLt.so.", release) }

// candidates lists what to give the loader: the bare name, for its own search, and then each such file in the folders.
func candidates(release int, folders []string) []string {
	paths := []string{fileName(release)}
	for _, folder := range folders {
		path := filepath.Join(folder, fileName(release))
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// folders lists where the toolkit, conda and pip put the library without telling the loader.
func folders(system string) []string {
	found := below(system, "cuda*/lib64")
	var prefixes []string
	// An active environment has its Python first on the path.
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	for _, prefix := range append(prefixes, system) {
		// The wheels have nvidia/cublas/lib up to release 12, and nvidia/cu13/lib after.
		found = slices.Concat(found, below(prefix, "lib"), below(prefix, "lib*/python3*/*-packages/nvidia/cu*/lib"))
	}
	return found
}

// below matches a pattern in a folder, whose own name is not taken for one.
func below(folder, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(folder), pattern)
	for i, match := range matches {
		matches[i] = filepath.Join(folder, match)
	}
	return matches
}

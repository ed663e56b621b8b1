package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// checkReplaceable finds out, without touching the file at path, whether it can be replaced.
func checkReplaceable(path string) error {
	target := followLinks(path)
	if older, err := os.Stat(path); err == nil {
		if err := checkOlder(target, older); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return withoutPath(err)
	}
	temporary, err := writeBeside(target, func(to io.Writer) error {
		_, err := io.WriteString(to, "\n")
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot write in the folder %s: %w", filepath.Dir(target), withoutPath(err))
	}
	return os.Remove(temporary)
}

// checkOlder says why a file that exists must not, or cannot, have another renamed over it.
func checkOlder(path string, older fs.FileInfo) error {
	if !older.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	// A rename would replace a read-only file too.
	if err := unix.Access(path, unix.W_OK); err != nil {
		return err
	}
	var details unix.Statx_t
	// Linux tells of a mount point from 5.8 on.
	if unix.Statx(unix.AT_FDCWD, path, 0, 0, &details) == nil && details.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return errors.New("it is mounted by itself, so it cannot be replaced in one step; mount its folder instead")
	}
	foreign := func(file fs.FileInfo) bool {
		return os.Geteuid() != 0 && int(file.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()
	}
	if folder, err := os.Stat(filepath.Dir(path)); err == nil && folder.Mode()&fs.ModeSticky != 0 && foreign(folder) && foreign(older) {
		return errors.New("it belongs to another user, and in that folder only its owner may replace it")
	}
	return nil
}

// followLinks returns the file that a symbolic link points at, which need not exist yet, so that the link survives.
func followLinks(path string) string {
	const mostLinks = 40 // as in Linux
	for range mostLinks {
		// After a link to a folder, ".." does not lead where the text suggests.
		folder, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(folder); err == nil {
			path = filepath.Join(resolved, name)
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + "/" + target
		}
		path = target
	}
	return path
}

// writeBeside writes a hidden file in the folder of target, with its permissions, and returns its name.
func writeBeside(target string, write func(io.Writer) error) (string, error) {
	name := filepath.Join(filepath.Dir(target), ".transferbench-"+rand.Text())
	// Unlike os.CreateTemp, this leaves the permissions of a new file to the umask.
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	if older, err := os.Stat(target); err == nil {
		_ = file.Chmod(older.Mode().Perm()) // some file systems have no permissions
	}
	if err := cmp.Or(write(file), file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(name))
	}
	return name, nil
}

// withoutPath drops the name from a file error, where it would be that of a temporary file or a repeat.
func withoutPath(err error) error {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		return pathErr.Err
	}
	return err
}

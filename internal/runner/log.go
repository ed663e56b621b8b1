package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// A testLog is a config file that gets each test just before it runs, so that
// it ends with the culprit if the machine goes down. It goes on in another file before
// it grows too large to be read.
type testLog struct {
	file *os.File
	// path is that of the first file, and part counts the files so far.
	path string
	part int
	// size is that of the whole entries in the file.
	size configSize
	// required means that the run does not pass without the whole log.
	required bool
}

// Log writes every further test that is given to the engine to the file at path, as a
// config that begins with the comment. The file stays open until Close.
func (r *Runner) Log(path, comment string) error { return r.openLog(path, comment, false) }

// Dump is Log for a file that the run is meant to give, so that losing part of it is an error and not a warning.
func (r *Runner) Dump(path, comment string) error { return r.openLog(path, comment, true) }

func (r *Runner) openLog(path, comment string, required bool) error {
	if path == os.DevNull {
		return nil
	}
	file, err := openOwn(path, os.Geteuid())
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", path, err)
	}
	log := &testLog{file: file, path: path, part: 1, required: required}
	if err := log.add("# "+comment+"\n", nil); err != nil {
		return errors.Join(err, file.Close())
	}
	r.logs = append(r.logs, log)
	return nil
}

// Close closes the files of Log.
func (r *Runner) Close() {
	for _, log := range r.logs {
		if err := log.file.Close(); err != nil {
			r.logFailed(log, fmt.Sprintf("a log of the tests may be incomplete: %v", err))
		}
	}
	r.logs = nil
}

// log adds the test that is about to run to each log. One that fails is given up.
func (r *Runner) log(j job) {
	if len(r.logs) == 0 {
		return
	}
	number, line := r.progress.done+1, j.configLine()
	transfers := j.lineTransfers()
	tooLarge := len(line) > maxLineBytes || len(transfers) > maxLineTransfers
	if tooLarge {
		line, transfers = fmt.Sprintf("## Test %d is left out, since it is too large for a line: %s", number, j.brief()), nil
	}
	entry := fmt.Sprintf("# Test %d\n%s\n", number, line)
	r.logs = slices.DeleteFunc(r.logs, func(log *testLog) bool {
		if tooLarge {
			r.logFailed(log, fmt.Sprintf("a log of the tests lacks test %d, which is too large for a line of a config", number))
		}
		part := log.part
		err := log.add(entry, transfers)
		if log.part != part {
			r.Warn(fmt.Sprintf("the log %s is as large as a config may be, so it goes on in %s", log.path, log.file.Name()))
		}
		if err != nil {
			r.logFailed(log, fmt.Sprintf("a log of the tests ends before test %d: %v", number, err))
			_ = log.file.Close() // the write's error says more
		}
		return err != nil
	})
}

func (r *Runner) logFailed(log *testLog, message string) {
	if log.required {
		r.report.Fail(result.Incomplete, message)
	} else {
		r.Warn(message)
	}
}

// add writes whole lines, which spell out these transfers.
func (l *testLog) add(entry string, transfers []transfer.Transfer) error {
	next := fmt.Sprintf("%s.%d", l.path, l.part+1)
	// A run of the config prints this line, so nobody takes the file for the whole log.
	pointer := fmt.Sprintf("## The log goes on in %q\n", next)
	if !l.size.plus(sizeOf(entry+pointer, transfers)).readable() {
		file, err := openOwn(next, os.Geteuid())
		if err != nil {
			return fmt.Errorf("%s cannot be written: %w", next, err)
		}
		err = errors.Join(l.write(pointer, nil), l.file.Close())
		l.file, l.part, l.size = file, l.part+1, configSize{}
		if err != nil {
			return err
		}
	}
	return l.write(entry, transfers)
}

func (l *testLog) write(entry string, transfers []transfer.Transfer) error {
	if _, err := l.file.WriteString(entry); err != nil {
		// Half a line could read as another test.
		_ = l.file.Truncate(l.size.bytes)
		return err
	}
	l.size = l.size.plus(sizeOf(entry, transfers))
	return nil
}

// sized returns the test with a size on every transfer, so that its line needs none from the command line.
func sized(test transfer.Test, bytes int64) transfer.Test {
	test.Transfers = slices.Clone(test.Transfers)
	for i, t := range test.Transfers {
		if t.Bytes == 0 && t.Pong == nil {
			test.Transfers[i].Bytes = bytes
		}
	}
	return test
}

// openOwn opens an empty file for a user. The folder may be one where others
// can plant links and files, so an older file is judged once it is open, and only then emptied.
func openOwn(path string, user int) (*os.File, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a reader.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		if info, statErr := os.Lstat(path); statErr == nil {
			if reason := whyNotOverwrite(info, user); reason != nil {
				return nil, reason
			}
		}
		return nil, errors.Unwrap(err)
	}
	if err := claim(file, user); err != nil {
		_ = file.Close() // nothing was written
		return nil, err
	}
	return file, nil
}

func claim(file *os.File, user int) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := whyNotOverwrite(info, user); err != nil {
		return err
	}
	// Any other error means a file system without locks.
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("another log is being written to it")
	}
	return file.Truncate(0)
}

// whyNotOverwrite says why a file must not be overwritten.
func whyNotOverwrite(info fs.FileInfo, user int) error {
	switch stat := info.Sys().(*syscall.Stat_t); {
	case info.Mode()&fs.ModeSymlink != 0:
		return errors.New("it is a symbolic link")
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case int(stat.Uid) != user:
		return errors.New("it belongs to another user")
	case stat.Nlink > 1:
		return errors.New("it is a hard link, and has another name too")
	}
	return nil
}

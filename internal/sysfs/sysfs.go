// Package sysfs reads the small text files of /sys, /proc and cgroups, under a root that tests can replace.
package sysfs

import (
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// MaxID bounds the numbers in a list of CPUs or nodes, far above any kernel's own limit.
const MaxID = 1 << 20

// ReadText reads a file, without the white space around its text.
func ReadText(root fs.FS, name string) (string, error) {
	data, err := fs.ReadFile(root, name)
	return strings.TrimSpace(string(data)), err
}

// Text is [ReadText] for a file whose absence is no error. It returns "" if the file cannot be read.
func Text(root fs.FS, elements ...string) string {
	text, _ := ReadText(root, path.Join(elements...))
	return text
}

// Exists reports whether a file is known to exist.
func Exists(root fs.FS, elements ...string) bool {
	_, err := fs.Stat(root, path.Join(elements...))
	return err == nil
}

// ReadAs reads a file and parses it. An error names the file.
func ReadAs[T any](root fs.FS, name string, parse func(string) (T, error)) (value T, err error) {
	text, err := ReadText(root, name)
	if err != nil {
		return value, err
	}
	if value, err = parse(text); err != nil {
		return value, fmt.Errorf("/%s: %w", name, err)
	}
	return value, nil
}

// ReadInt reads a file that holds one integer.
func ReadInt(root fs.FS, name string) (int64, error) {
	return ReadAs(root, name, ParseInt)
}

// ParseInt reads a decimal integer.
func ParseInt(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }

// ReadList reads a file that holds a list for [ParseList].
func ReadList(root fs.FS, name string) ([]int, error) {
	return ReadAs(root, name, ParseList)
}

// ParseList expands the kernel's list format, such as "0-3,8".
func ParseList(text string) ([]int, error) {
	if text == "" {
		return nil, nil
	}
	var ids []int
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || last < first || last > MaxID {
			return nil, fmt.Errorf("%q is not a number or a rising range", part)
		}
		for id := first; id <= last; id++ {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Counters are the named numbers of a file, with those in kB turned into bytes.
type Counters map[string]int64

// ReadCounters reads a file that must hold the required counters.
func ReadCounters(root fs.FS, name string, required ...string) (Counters, error) {
	return ReadAs(root, name, func(text string) (Counters, error) {
		found := parseCounters(text)
		for _, key := range required {
			if _, ok := found[key]; !ok {
				return nil, fmt.Errorf("no value for %s", key)
			}
		}
		return found, nil
	})
}

// parseCounters reads lines that end in a name and a number, which covers
// "Node 0 MemFree: 12 kB", "MemFree: 12 kB" and "active_file 12288".
func parseCounters(text string) Counters {
	found := Counters{}
	for line := range strings.Lines(text) {
		fields, unit := strings.Fields(line), int64(1)
		if n := len(fields); n > 0 && fields[n-1] == "kB" {
			fields, unit = fields[:n-1], 1024
		}
		if n := len(fields); n >= 2 {
			if value, err := ParseInt(fields[n-1]); err == nil {
				found[strings.TrimSuffix(fields[n-2], ":")] = value * unit
			}
		}
	}
	return found
}

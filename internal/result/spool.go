package result

import (
	"bytes"
	"io"
	"os"
)

// spoolMemory is how much a Spool holds before it turns to a file.
const spoolMemory = 1 << 20

// A Spool keeps what is written to it until the run ends. All but a little lies in a
// temporary file that has no name, so a long run does not grow and a kill leaves nothing
// behind. What that file cannot take stays in memory. The zero Spool is empty.
type Spool struct {
	file *os.File
	// filed counts the bytes in file, which come before those in tail.
	filed int64
	tail  bytes.Buffer
	// full reports that the file has failed.
	full bool
}

// Write never fails.
func (s *Spool) Write(data []byte) (int, error) {
	s.tail.Write(data)
	if s.tail.Len() >= spoolMemory && !s.full {
		s.full = s.flush() != nil
	}
	return len(data), nil
}

func (s *Spool) flush() error {
	if s.file == nil {
		file, err := os.CreateTemp("", "transferbench-")
		if err != nil {
			return err
		}
		s.file = file
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
	}
	written, err := s.tail.WriteTo(s.file)
	s.filed += written
	return err
}

// Reader returns all that has been written, from the start.
func (s *Spool) Reader() io.Reader {
	return io.MultiReader(io.NewSectionReader(s.file, 0, s.filed), bytes.NewReader(s.tail.Bytes()))
}

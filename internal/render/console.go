package render

import (
	"fmt"
	"io"
	"sync"

	"github.com/go-transferbench/transferbench/internal/result"
)

// A Console writes messages and the status line to stderr. It is safe for concurrent use.
type Console struct {
	mu  sync.Mutex
	out io.Writer
	// width is that of the terminal, and 0 when there is none to show a status on.
	width   int
	showing bool
}

// NewConsole returns a Console on out. Width is the terminal's, or 0 when out is not one.
func NewConsole(out io.Writer, width int) *Console { return &Console{out: out, width: width} }

// Error prints an [ERROR] line.
func (c *Console) Error(message string) { c.Print("[ERROR] " + message + "\n") }

// Warn prints a [WARN] line.
func (c *Console) Warn(message string) { c.Print("[WARN] " + message + "\n") }

// Print prints text in place of the status line.
func (c *Console) Print(text string) { c.replaceStatus(text, false) }

// Status shows one line that the next output replaces. It does nothing without a terminal.
func (c *Console) Status(line string) {
	if c.width == 0 {
		return
	}
	// A line that wrapped could not be erased.
	characters := []rune(line)
	c.replaceStatus(string(characters[:min(len(characters), c.width-1)]), true)
}

func (c *Console) replaceStatus(text string, isStatus bool) {
	const eraseLine = "\r\x1b[K"
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.showing {
		text = eraseLine + text
	}
	if text != "" {
		fmt.Fprint(c.out, text)
	}
	c.showing = isStatus
}

// messagesOf prints the warnings and the errors of a result.
func (c *Console) messagesOf(doc *result.Document) {
	for _, message := range doc.Warnings {
		c.Warn(message)
	}
	for _, message := range doc.Errors {
		c.Error(message)
	}
}

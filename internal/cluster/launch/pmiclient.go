package launch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	barrierOut = "barrier_out"
	// maxReply is twice the longest line of any known server.
	maxReply = 4096
)

var errRefused = errors.New("it refused")

// pmiClient speaks PMI-1: a request is a line of key=value words, and so is its reply.
// No error quotes a line, since that may hold the job's secret.
type pmiClient struct {
	socket *os.File
	// replies is closed after err is set.
	replies chan map[string]string
	err     error
	closed  chan struct{}
	// released reports that the barrier has opened, which may be after the wait for it was given up.
	released bool
}

// dialPMI leaves fd itself open: MPICH ends the job at once when it closes before its time.
func dialPMI(fd int) (*pmiClient, error) {
	if _, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE); err != nil {
		return nil, fmt.Errorf("PMI_FD is %d, which is not an open socket, as when a wrapper such as sudo has closed it", fd)
	}
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(own, true); err != nil {
		return nil, errors.Join(err, unix.Close(own))
	}
	c := &pmiClient{socket: os.NewFile(uintptr(own), "PMI_FD"), replies: make(chan map[string]string), closed: make(chan struct{})}
	go c.read()
	return c, nil
}

func (c *pmiClient) read() {
	defer close(c.replies)
	lines := bufio.NewScanner(c.socket)
	lines.Buffer(nil, maxReply)
	for lines.Scan() {
		select {
		case c.replies <- parsePMI(lines.Text()):
		case <-c.closed:
		}
	}
	c.err = cmp.Or(lines.Err(), io.EOF)
}

func parsePMI(line string) map[string]string {
	words := map[string]string{}
	for word := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(word, "=")
		words[name] = value
	}
	return words
}

func (c *pmiClient) close() {
	close(c.closed)
	_ = c.socket.Close() // all that was written has been answered or given up
}

// call sends a request, and waits for the reply of the wanted kind. Others answer requests that were given up.
func (c *pmiClient) call(ctx context.Context, want, request string) (map[string]string, error) {
	command, _, _ := strings.Cut(strings.TrimPrefix(request, "cmd="), " ")
	if _, err := io.WriteString(c.socket, request+"\n"); err != nil {
		return nil, hungUp(command, err)
	}
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case reply, ok := <-c.replies:
			c.released = c.released || reply["cmd"] == barrierOut
			switch {
			case !ok:
				return nil, hungUp(command, c.err)
			case reply["cmd"] != want:
			// MPICH leaves rc out of some replies.
			case cmp.Or(reply["rc"], "0") != "0":
				return nil, fmt.Errorf("%w %s with code %.10q", errRefused, command, reply["rc"])
			default:
				return reply, nil
			}
		}
	}
}

func hungUp(command string, err error) error {
	if command == "init" {
		return fmt.Errorf("it hung up, as it does when an earlier program of the same task has used it (%w)", err)
	}
	return fmt.Errorf("it gave no reply to %s (%w)", command, err)
}

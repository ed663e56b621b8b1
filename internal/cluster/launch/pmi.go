package launch

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// pmi is version 1 of the Process Management Interface, on a socket that the process inherits.
type pmi struct{ fd int }

func (pmi) String() string { return "PMI" }

const (
	// A text travels in pieces, each of which begins with a mark that says whether it is the last.
	lastPiece, notLastPiece = "L", "M"
	// pieceLength fits a line of PMI, and a port's name in the name service of MPICH.
	pieceLength = 200
)

func (p pmi) broadcast(ctx context.Context, rank int, text string) (string, func(), error) {
	c, err := dialPMI(p.fd)
	if err != nil {
		return "", nil, err
	}
	if _, err := c.call(ctx, "response_to_init", "cmd=init pmi_version=1 pmi_subversion=1"); err != nil {
		c.close()
		return "", nil, err
	}
	leave := sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveLimit)
		defer cancel()
		_, _ = c.call(ctx, "finalize_ack", "cmd=finalize") // there is nothing more to be done about it
		c.close()
	})
	text, err = c.broadcast(ctx, rank, text)
	return text, leave, err
}

func (c *pmiClient) broadcast(ctx context.Context, rank int, text string) (string, error) {
	reply, err := c.call(ctx, "my_kvsname", "cmd=get_my_kvsname")
	if err != nil {
		return "", err
	}
	space := reply["kvsname"]
	if rank == 0 {
		if err := eachPiece(text, func(name, piece string) error {
			_, err := c.call(ctx, "put_result", fmt.Sprintf("cmd=put kvsname=%s key=%s value=%s", space, name, piece))
			return err
		}); err != nil {
			return "", err
		}
	}
	switch whole, err := c.barrier(ctx); {
	case err != nil:
		return "", err
	case !whole:
		return c.broadcastByName(ctx, rank, space, text)
	case rank == 0:
		return text, nil
	}
	return joinPieces(func(name string) (string, error) { return c.get(ctx, space, name) })
}

func (c *pmiClient) get(ctx context.Context, space, name string) (string, error) {
	reply, err := c.call(ctx, "get_result", fmt.Sprintf("cmd=get kvsname=%s key=%s", space, name))
	return reply["value"], err
}

// barrier waits for all ranks, but for only half of the time that is left.
func (c *pmiClient) barrier(ctx context.Context) (whole bool, err error) {
	patience, cancel := halfway(ctx)
	defer cancel()
	_, err = c.call(patience, barrierOut, "cmd=barrier_in")
	if errors.Is(err, context.DeadlineExceeded) {
		return false, ctx.Err()
	}
	return err == nil, err
}

// broadcastByName serves when a rank is late. What was put is not seen before all have reached the barrier, which
// does not say who has not. The name service needs no barrier, so those who are there can meet and find out.
// It is not the first choice because not every launcher has one.
func (c *pmiClient) broadcastByName(ctx context.Context, rank int, space, text string) (string, error) {
	if rank == 0 {
		err := eachPiece(text, func(name, piece string) error {
			_, err := c.call(ctx, "publish_result", fmt.Sprintf("cmd=publish_name service=%s-%s port=%s", space, name, piece))
			return err
		})
		if errors.Is(err, errRefused) {
			err = nil // the barrier may yet open
		}
		return text, err
	}
	return joinPieces(func(name string) (string, error) {
		for wait := askEvery; !c.released; wait = min(2*wait, time.Second) {
			reply, err := c.call(ctx, "lookup_result", fmt.Sprintf("cmd=lookup_name service=%s-%s", space, name))
			if err == nil && reply["port"] != "" || err != nil && !errors.Is(err, errRefused) {
				return reply["port"], err
			}
			if err := pause(ctx, wait); err != nil {
				return "", err
			}
		}
		return c.get(ctx, space, name)
	})
}

func eachPiece(text string, store func(name, piece string) error) error {
	for i := 0; ; i++ {
		if len(text) <= pieceLength {
			return store(key+strconv.Itoa(i), lastPiece+text)
		}
		if err := store(key+strconv.Itoa(i), notLastPiece+text[:pieceLength]); err != nil {
			return err
		}
		text = text[pieceLength:]
	}
}

func joinPieces(fetch func(name string) (string, error)) (string, error) {
	var text string
	for i := range encoding.EncodedLen(MaxPayload)/pieceLength + 1 {
		piece, err := fetch(key + strconv.Itoa(i))
		if err != nil {
			return "", err
		}
		if rest, ok := strings.CutPrefix(piece, lastPiece); ok {
			return text + rest, nil
		}
		rest, ok := strings.CutPrefix(piece, notLastPiece)
		if !ok {
			break
		}
		text += rest
	}
	return "", errors.New("it returned something other than rank 0 published")
}

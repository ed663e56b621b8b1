package cluster

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/machine"
	"github.com/go-transferbench/transferbench/transfer"
)

// A peer is a follower as rank 0 sees it.
type peer struct {
	rank       int
	hello      *hello
	connection *connection
	// welcomed is closed once the first message is sent, and gone once lost is set.
	welcomed, gone chan struct{}
	lost           *transfer.LostRank

	mu     sync.Mutex
	lastID uint64
	calls  map[uint64]chan *reply

	notifying sync.Mutex
	// errorsSent counts the errors that it has been sent.
	errorsSent int
}

func (p *peer) Do(ctx context.Context, step lockstep.Step) (lockstep.Answer, error) {
	r, err := p.call(ctx, &request{Method: takeMethod, Step: step})
	return r.Answer, err
}

// open gives up on the follower if it takes longer than limit. Leader is rank 0's own address.
func (p *peer) open(ctx context.Context, leader netip.Addr, limit time.Duration) (machine.Description, error) {
	defer time.AfterFunc(limit, func() { p.connection.giveUp(notOpened(limit)) }).Stop()
	r, err := p.call(ctx, &request{Method: openMethod, Leader: leader})
	return r.Machine, err
}

// call waits for the reply even when the context ends, which it passes on. The reply is never nil.
func (p *peer) call(ctx context.Context, q *request) (*reply, error) {
	<-p.welcomed
	replied := make(chan *reply, 1)
	p.mu.Lock()
	p.lastID++
	q.ID, q.Cancelled = p.lastID, ctx.Err() != nil
	p.calls[q.ID] = replied
	p.mu.Unlock()
	p.connection.send(q)
	for ended := ctx.Done(); ; {
		select {
		case r := <-replied:
			return r, r.Failure.Err()
		case <-p.gone:
			return &reply{}, p.lost
		case <-ended:
			p.connection.send(&cancel{q.ID})
			ended = nil
		}
	}
}

func (p *peer) deliver(r *reply) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	replied, ok := p.calls[r.ID]
	if !ok {
		return errOutOfPlace
	}
	delete(p.calls, r.ID)
	replied <- r
	return nil
}

// notify sends a notice. Its errors are all since the job began, of which it leaves out those already sent.
func (p *peer) notify(n notice) {
	<-p.welcomed
	p.notifying.Lock()
	defer p.notifying.Unlock()
	n.Errors = n.Errors[min(p.errorsSent, len(n.Errors)):]
	p.errorsSent += len(n.Errors)
	if (len(n.Errors) > 0 || n.Last) && p.connection.alive.Err() == nil {
		p.connection.send(&n)
	}
}

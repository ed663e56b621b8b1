package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/go-transferbench/transferbench/internal/machine"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/transfer"
)

// stragglerTime is how long rank 0 keeps listening for ranks that only some of the others count on.
const stragglerTime = 3 * time.Second

// handshake returns nil unless a new connection proves that it holds the secret, and says hello.
func (l *Leader) handshake(raw net.Conn, config *tls.Config) (admit func()) {
	c, err := proveToFollower(raw, config, l.config.Key)
	if errors.Is(err, errWrongSecret) {
		l.wrongSecrets.Add(1)
	}
	if err != nil {
		return nil
	}
	first, _ := c.decoder.decode(maxGreeting) // The errors of a client that is no rank are nobody's concern.
	if h, ok := first.(*hello); ok && raw.SetDeadline(time.Time{}) == nil {
		return func() { l.admit(c, h) }
	}
	return nil
}

// admit answers the hello of a process that holds the secret.
func (l *Leader) admit(c *connection, h *hello) {
	p := &peer{
		rank: h.Rank, hello: h, connection: c,
		welcomed: make(chan struct{}), gone: make(chan struct{}), calls: map[uint64]chan *reply{},
	}
	refusal, earlier := l.register(p)
	c.send(&welcome{Refusal: refusal, SilenceLimit: l.config.SilenceLimit})
	close(p.welcomed)
	if refusal != "" {
		c.close()
		return
	}
	go p.notify(notice{Errors: earlier})
	l.serve(p)
}

// register records a follower and returns the errors so far, or says why it is refused.
func (l *Leader) register(p *peer) (refusal string, earlierErrors []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case p.rank < 1 || p.rank >= min(l.config.Size, p.hello.Size):
		return fmt.Sprintf("%s R%d", sizeDifference(l.config.Size, p.hello.Size), p.rank), nil
	case l.peers[p.rank] != nil:
		return fmt.Sprintf("another process has already joined the job as rank R%d", p.rank), nil
	case l.gathered:
		return fmt.Sprintf("the job no longer waits for rank R%d", p.rank), nil
	}
	waiting := l.absent < l.agreed
	l.peers[p.rank], l.agreed = p, min(l.agreed, p.hello.Size)
	for l.absent < len(l.peers) && l.peers[l.absent] != nil {
		l.absent++
	}
	if waiting && l.absent >= l.agreed {
		close(l.complete)
	}
	return "", l.sharedErrors
}

// Gather waits for every follower, and compares what the ranks were started to do. The context must
// be one that stop ends. The error, which the followers print too, joins the problems and differences
// of all ranks, or else is the cause of the context.
func (l *Leader) Gather(ctx context.Context) error {
	if wait(ctx, l.complete, l.config.JoinLimit-time.Since(l.config.Began)) && l.sizesDiffer() {
		wait(ctx, nil, stragglerTime)
	}
	interrupted := ctx.Err() != nil
	l.listener.Close()
	l.mu.Lock()
	l.gathered = true
	l.mu.Unlock()

	var problems, differences ranksByText
	var absent []*transfer.LostRank
	own := l.config.Intent
	problems.add(0, own.Problems...)
	for rank, p := range l.peers {
		switch {
		case p == nil && rank > 0 && rank < l.agreed && !interrupted:
			absent = append(absent, &transfer.LostRank{Rank: rank, Reason: l.absence()})
		case p == nil:
		case p.hello.Size != l.config.Size:
			differences.add(rank, sizeDifference(l.config.Size, p.hello.Size))
		default:
			problems.add(rank, p.hello.Intent.Problems...)
			differences.add(rank, own.differences(p.hello.Intent)...)
		}
	}
	err := l.fail(append(problems.ranksFirst(), differences.ranksLast()...))
	l.lose(absent...)
	if err != nil {
		return err
	}
	return context.Cause(ctx)
}

func (l *Leader) sizesDiffer() bool {
	return slices.ContainsFunc(l.present(), func(p *peer) bool { return p.hello.Size != l.config.Size })
}

func (l *Leader) absence() string {
	reason := fmt.Sprintf("it did not join within %s", l.config.JoinLimit)
	if n := l.wrongSecrets.Load(); n > 0 {
		reason += fmt.Sprintf("; %s came with a wrong secret", plural.Count(int(n), "connection"))
	}
	return reason
}

// Open has every rank open its machine at the same time, rank 0 by calling own. It returns
// them by rank, with the warnings of all. Its error is as that of [Leader.Gather].
func (l *Leader) Open(ctx context.Context, own func(local netip.Addr) (machine.Description, error)) (_ []machine.Description, warnings []string, _ error) {
	machines, errs := make([]machine.Description, len(l.peers)), make([]error, len(l.peers))
	local := l.address()
	var all sync.WaitGroup
	all.Go(func() { machines[0], errs[0] = own(local) })
	for _, p := range l.peers[1:] {
		all.Go(func() { machines[p.rank], errs[p.rank] = p.open(ctx, local, l.config.JoinLimit) })
	}
	// The followers' limit ends first, since any of them is then lost.
	if !wait(ctx, finished(&all), l.config.JoinLimit+time.Second) && ctx.Err() == nil {
		l.lose(&transfer.LostRank{Rank: 0, Reason: notOpened(l.config.JoinLimit).Error()})
	}
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	var problems, notes ranksByText
	for rank, err := range errs {
		notes.add(rank, machines[rank].Warnings...)
		if err != nil {
			problems.add(rank, err.Error())
		}
	}
	return machines, notes.ranksFirst(), l.fail(problems.ranksFirst())
}

func notOpened(limit time.Duration) error {
	return fmt.Errorf("it did not open its machine within %s", limit)
}

// address returns the one at which most followers reached rank 0. Loopback counts only if all used it.
func (l *Leader) address() netip.Addr {
	votes := map[netip.Addr]int{}
	best := ip(l.peers[1].connection.raw.LocalAddr())
	for _, p := range l.peers[1:] {
		if local := ip(p.connection.raw.LocalAddr()); !local.IsLoopback() {
			votes[local]++
			if votes[local] > votes[best] {
				best = local
			}
		}
	}
	return best
}

package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/cluster"
	"github.com/go-transferbench/transferbench/internal/cluster/launch"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// rendezvousWarnDelay is how long ranks may take to meet before one that cannot run says so by itself.
const rendezvousWarnDelay = 2 * time.Second

// A joinInfo is how to join a job. Where it can, the launcher passes it on from rank 0.
type joinInfo struct {
	Addresses []string
	Secret    string
	// Error says why rank 0 does not listen.
	Error string
}

// A rendezvous is a rank's way into its job.
type rendezvous struct {
	job    launch.Job
	place  cluster.Rendezvous
	secret string
	config cluster.Config
	// leave is to be called once the ranks have met or given up.
	leave func()
}

func newRendezvous(r *request) *rendezvous {
	m := &rendezvous{
		job: r.job, secret: settings.Token.Get(r.values), leave: func() {},
		place: cluster.Rendezvous{Host: r.job.Host, Port: r.job.Port, Interface: settings.MasterInterface.Get(r.values)},
		config: cluster.Config{
			Rank: r.job.Rank, Size: r.job.Size, Intent: r.intent(), Began: time.Now(),
			JoinLimit: settings.JoinTimeout.Get(r.values), SilenceLimit: settings.RankTimeout.Get(r.values),
		},
	}
	if r.job.Exchanges() {
		m.secret = rand.Text() + rand.Text()
	}
	m.place.Confined = m.secret == "" && !settings.Insecure.Get(r.values)
	return m
}

// announceProblems tells the user of this rank's own problems if the rendezvous is slow. Call the result when it is over.
func (m *rendezvous) announceProblems(console *render.Console) (stop func() bool) {
	return time.AfterFunc(rendezvousWarnDelay, func() {
		for _, problem := range m.config.Intent.Problems {
			console.Warn(fmt.Sprintf("rank R%d waits for the others, to tell them that it cannot run: %s", m.job.Rank, problem))
		}
	}).Stop
}

// lead opens rank 0's listener, and tells the other ranks how to join.
func (m *rendezvous) lead(ctx context.Context, console *render.Console, stop func(error)) (leader *cluster.Leader, err error) {
	if m.config.Key, err = cluster.NewKey(m.secret); err != nil {
		return nil, err
	}
	listener, addresses, err := m.place.Listen(ctx)
	if err == nil {
		leader, err = cluster.Lead(listener, m.config, stop)
	}
	switch {
	case m.job.Exchanges() && err != nil:
		_, _ = m.exchange(ctx, joinInfo{Error: err.Error()}) // the first error says more
	case m.job.Exchanges():
		_, err = m.exchange(ctx, joinInfo{Addresses: addresses, Secret: m.secret})
	case err == nil && m.place.Host == "" && m.place.Confined:
		console.Print(fmt.Sprintf("[INFO] Without %s, rank 0 listens only at %s\n", settings.Token.Name, addresses[0]))
	case err == nil && m.place.Host == "":
		console.Print(fmt.Sprintf("[INFO] Rank 0 listens at %s\n", strings.Join(addresses, ", ")))
	}
	return leader, withTokenAdvice(err)
}

// follow finds rank 0, and is admitted.
func (m *rendezvous) follow(ctx context.Context) (_ *cluster.Follower, err error) {
	invited := joinInfo{Secret: m.secret}
	if m.job.Exchanges() {
		invited, err = m.exchange(ctx, joinInfo{})
	} else {
		invited.Addresses, err = m.place.Addresses(ctx)
	}
	if err != nil {
		return nil, withTokenAdvice(err)
	}
	if m.config.Key, err = cluster.NewKey(invited.Secret); err != nil {
		return nil, err
	}
	return cluster.Join(ctx, invited.Addresses, m.config)
}

// exchange returns rank 0's joinInfo on every rank.
func (m *rendezvous) exchange(ctx context.Context, own joinInfo) (shared joinInfo, err error) {
	limit := m.config.JoinLimit
	limited, cancel := context.WithDeadlineCause(ctx, m.config.Began.Add(limit), fmt.Errorf("%s have passed", limit))
	defer cancel()
	payload, _ := json.Marshal(own) // text always can be
	payload, m.leave, err = m.job.Broadcast(limited, payload)
	switch {
	case ctx.Err() != nil:
		return shared, context.Cause(ctx)
	case errors.Is(err, launch.ErrSilent):
		return shared, &transfer.LostRank{Rank: 0, Reason: err.Error()}
	case err != nil:
		return shared, err
	case json.Unmarshal(payload, &shared) != nil:
		return shared, errors.New("the launcher passed on something other than rank 0's address")
	case shared.Error != "":
		return shared, errors.New(shared.Error)
	}
	return shared, nil
}

func withTokenAdvice(err error) error {
	if !errors.Is(err, cluster.ErrBeyondLoopback) {
		return err
	}
	return fmt.Errorf("%w, and the job has no secret: give every rank the same %s, such as the output of openssl rand -hex 32, "+
		"or set %s=1 to let in anyone who can reach rank 0", err, settings.Token.Name, settings.Insecure.Name)
}

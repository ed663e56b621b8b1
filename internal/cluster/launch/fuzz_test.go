package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Whatever a launcher replies before it hangs up, a rank must come to an end, and quote none of it at length.
func FuzzPMIReplies(f *testing.F) {
	const (
		greeting = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=k\n"
		secret   = "c2VjcmV0IG9mIHRoZSBqb2I"
	)
	f.Add(true, greeting+"cmd=put_result rc=0\ncmd=barrier_out\ncmd=finalize_ack\n")
	f.Add(false, greeting+"cmd=barrier_out\ncmd=get_result value=M"+secret[:8]+"\ncmd=get_result value=L"+secret[8:]+"\n")
	f.Add(false, greeting+"cmd=barrier_out\ncmd=get_result rc="+secret+"\n")
	f.Add(false, greeting+"cmd=barrier_out\n"+strings.Repeat("cmd=get_result value=M"+secret+"\n", 40))
	f.Add(false, greeting+"cmd=barrier_out\ncmd=get_result value=L"+secret+"!\n")
	f.Add(false, greeting+strings.Repeat(secret, maxReply/8))
	f.Fuzz(func(t *testing.T, leads bool, replies string) {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		check(t, err)
		server, served := os.NewFile(uintptr(fds[1]), "server"), make(chan struct{})
		go func() {
			defer close(served)
			_, _ = io.WriteString(server, replies)
			_ = unix.Shutdown(fds[1], unix.SHUT_WR)
		}()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		job := Job{Size: 2, Launcher: MPICH, exchange: pmi{fds[0]}}
		if !leads {
			job.Rank = 1
		}
		received, leave, err := job.Broadcast(ctx, []byte("secret of the job"))
		leave()
		check(t, unix.Close(fds[0]))
		<-served
		check(t, server.Close())
		switch {
		case ctx.Err() != nil, errors.Is(err, ErrSilent):
			t.Errorf("it waited for a launcher that had hung up: %v", err)
		case err != nil && (len(err.Error()) > 400 || strings.Contains(err.Error(), secret)):
			t.Errorf("the error says too much: %v", err)
		case err == nil && (!strings.Contains(replies, barrierOut) || leads && string(received) != "secret of the job"):
			t.Errorf("it got %q", received)
		}
	})
}

func FuzzFirstHost(f *testing.F) {
	for _, list := range []string{"n1", "rack[2-3]-n[07-12,15],login", "bgl[000x111]", "a[1", "[,]"} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		host, ok := firstHost(list)
		if again, _ := firstHost(host); ok && (host == "" || strings.ContainsAny(host, "[], \t\n") || again != host) {
			t.Errorf("%q begins with %q", list, host)
		}
	})
}

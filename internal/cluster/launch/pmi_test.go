package launch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func payloadOf(length int) []byte {
	payload := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload) // it cannot fail
	return payload
}

// pmiServer is as strict as MPICH's: what is put is seen only after the barrier.
type pmiServer struct {
	size int
	// replies takes the place of the server's own, by command.
	replies map[string]string

	sync.Mutex
	put, names map[string]string
	waiting    []*os.File
	finalized  int
}

// connect returns a rank that has inherited a socket to the server.
func (s *pmiServer) connect(t *testing.T, rank int) Job {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Close(fds[0])) })
	go func() {
		socket := os.NewFile(uintptr(fds[1]), "server")
		for lines := bufio.NewScanner(socket); lines.Scan() && len(lines.Text()) < 1024 && s.serve(socket, parsePMI(lines.Text())); {
		}
		_ = socket.Close()
	}()
	return Job{Rank: rank, Size: s.size, Launcher: MPICH, exchange: pmi{fds[0]}}
}

func (s *pmiServer) serve(socket *os.File, request map[string]string) (more bool) {
	s.Lock()
	defer s.Unlock()
	if reply, ok := s.replies[request["cmd"]]; ok {
		fmt.Fprintln(socket, reply)
		return reply != ""
	}
	if s.put == nil {
		s.put, s.names = map[string]string{}, map[string]string{}
	}
	switch request["cmd"] {
	case "init":
		fmt.Fprintln(socket, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0")
	case "get_my_kvsname":
		fmt.Fprintln(socket, "cmd=my_kvsname kvsname=kvs_7_0")
	case "put":
		s.put[request["kvsname"]+request["key"]] = request["value"]
		fmt.Fprintln(socket, "cmd=put_result rc=0 msg=success")
	case "barrier_in":
		if s.waiting = append(s.waiting, socket); len(s.waiting) == s.size {
			for _, each := range s.waiting {
				fmt.Fprintln(each, "cmd=barrier_out")
			}
		}
	case "get":
		if value, ok := s.put[request["kvsname"]+request["key"]]; ok && len(s.waiting) == s.size {
			fmt.Fprintf(socket, "value=%s rc=0 cmd=get_result\n", value)
		} else {
			fmt.Fprintln(socket, "cmd=get_result rc=-1 msg=key_not_found value=unknown")
		}
	case "publish_name":
		s.names[request["service"]] = request["port"]
		fmt.Fprintln(socket, "cmd=publish_result info=ok rc=0")
	case "lookup_name":
		if port, ok := s.names[request["service"]]; ok {
			fmt.Fprintf(socket, "cmd=lookup_result port=%s rc=0\n", port)
		} else {
			fmt.Fprintln(socket, "cmd=lookup_result rc=1 msg=service_not_found")
		}
	case "finalize":
		s.finalized++
		fmt.Fprintln(socket, "cmd=finalize_ack")
	}
	return true
}

// findLeader has the ranks share a payload. Each is followed by a pause, and all have that long from their own start.
func (s *pmiServer) findLeader(t *testing.T, payload []byte, gap, limit time.Duration, ranks ...int) (errs []error) {
	errs = make([]error, len(ranks))
	var all sync.WaitGroup
	for i, rank := range ranks {
		job := s.connect(t, rank)
		all.Go(func() {
			time.Sleep(time.Duration(i) * gap)
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			own := payload
			if rank > 0 {
				own = nil
			}
			got, leave, err := job.Broadcast(ctx, own)
			errs[i] = err
			if err == nil {
				leave()
				if !bytes.Equal(got, payload) {
					t.Errorf("rank %d got %d bytes that are not the %d of rank 0", rank, len(got), len(payload))
				}
			}
		})
	}
	all.Wait()
	return errs
}

func (s *pmiServer) wantFinalized(t *testing.T, want int) {
	t.Helper()
	s.Lock()
	defer s.Unlock()
	if s.finalized != want {
		t.Errorf("%d ranks finalised, want %d", s.finalized, want)
	}
}

func TestPMISharesAnyLength(t *testing.T) {
	for _, length := range []int{0, 1, 149, 150, 151, 300, MaxPayload} {
		s := &pmiServer{size: 3}
		check(t, errors.Join(s.findLeader(t, payloadOf(length), 0, time.Minute, 0, 1, 2)...))
		s.wantFinalized(t, 3)
	}
	if err := (&pmiServer{size: 1}).findLeader(t, payloadOf(MaxPayload+1), 0, time.Minute, 0)[0]; err == nil {
		t.Error("too large a payload was taken")
	}
}

func TestPMIDoesNotWaitForAMissingRank(t *testing.T) {
	t.Parallel()
	s := &pmiServer{size: 3}
	check(t, errors.Join(s.findLeader(t, payloadOf(500), 0, 4*time.Second, 0, 2)...))
	s.wantFinalized(t, 2)
}

func TestPMIWithoutANameServiceWaitsForALateRank(t *testing.T) {
	t.Parallel()
	s := &pmiServer{size: 2, replies: map[string]string{"publish_name": "cmd=publish_result rc=-1"}}
	check(t, errors.Join(s.findLeader(t, payloadOf(500), 3200*time.Millisecond, 6*time.Second, 1, 0)...))
}

func TestPMINamesAMissingRankZero(t *testing.T) {
	t.Parallel()
	s := &pmiServer{size: 2}
	if err := s.findLeader(t, nil, 0, time.Second, 1)[0]; !errors.Is(err, ErrSilent) {
		t.Errorf("got %v", err)
	}
	s.wantFinalized(t, 1)
}

func TestPMIFailuresKeepTheSecret(t *testing.T) {
	secret := payloadOf(30)
	for _, c := range []struct {
		rank                 int
		command, reply, want string
		finalized            int
	}{
		{0, "init", "", "an earlier program of the same task", 0},
		{0, "init", "cmd=response_to_init rc=-1", `refused init with code "-1"`, 0},
		{0, "put", "cmd=put_result rc=-1 msg=" + encoding.EncodeToString(secret), "refused put", 1},
		{0, "barrier_in", "", "no reply to barrier_in", 0},
		{1, "get", "cmd=get_result value=?", "something other than rank 0 published", 1},
		{1, "get", "cmd=get_result value=Mendless", "something other than rank 0 published", 1},
		{1, "get", "cmd=get_result value=L!", "illegal base64", 1},
		{1, "get", strings.Repeat("x", 2*maxReply), "too long", -1},
	} {
		s := &pmiServer{size: 1, replies: map[string]string{c.command: c.reply}}
		err := s.findLeader(t, secret, 0, time.Minute, c.rank)[0]
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), encoding.EncodeToString(secret)) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if c.finalized >= 0 {
			s.wantFinalized(t, c.finalized)
		}
	}
}

func TestPMIWritesOnlyToASocket(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/results")
	check(t, err)
	_, _, err = Job{Size: 2, Launcher: Slurm, exchange: pmi{int(file.Fd())}}.Broadcast(t.Context(), nil)
	if err == nil || !strings.Contains(err.Error(), "not an open socket") {
		t.Errorf("got %v", err)
	}
	check(t, file.Close())
}

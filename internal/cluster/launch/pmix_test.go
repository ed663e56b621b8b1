//go:build cgo

package launch

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestPMIx(t *testing.T) {
	dir := t.TempDir()
	library := filepath.Join(dir, "libstub.so")
	if output, err := exec.CommandContext(t.Context(), "gcc", "-shared", "-fPIC", "-o", library, "testdata/stub.c").CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	t.Setenv("PMIX_STUB", dir)
	payload := payloadOf(MaxPayload)
	// Each case finds what the ones before it published.
	for _, c := range []struct {
		rank                  int
		library, fault        string
		wantCalls, wantsError string
	}{
		{0, library, "", "Init Put Commit Fence Finalize ", ""},
		{1, library, "", "Init Fence Get Get Finalize ", ""},
		{1, library, "Fence", "Init Fence Get Finalize ", ""},
		{1, library, "absent", "Init Fence Get Finalize ", ""},
		{1, library, "Init", "Init ", "PMIx of Open MPI: PMIx_Init failed with UNREACHABLE (-25); to do without it, set TB_MASTER_ADDR and TB_TOKEN"},
		{0, library, "Put", "Init Put Finalize ", "PMIx_Put or PMIx_Commit failed"},
		{0, library, "Commit", "Init Put Commit Finalize ", "PMIx_Put or PMIx_Commit failed"},
		{1, library, "Get", "Init Fence Get Finalize ", "PMIx_Get_nb failed"},
		{1, library, "number", "Init Fence Get Finalize ", "something other than text"},
		{1, library, "silence", "Init Fence Get Finalize ", "rank 0 was not heard from through the PMIx of Open MPI"},
		{1, "libabsent.so.2", "", "", "libabsent.so.2: cannot open"},
		{1, "libm.so.6", "", "", "undefined symbol: PMIx_Init"},
		{0, library, "hang", "", "the PMIx of Open MPI did not answer"},
	} {
		t.Setenv("PMIX_STUB_FAULT", c.fault)
		check(t, os.WriteFile(filepath.Join(dir, "calls"), nil, 0o600))
		limit := time.Minute
		if c.fault == "absent" || c.fault == "silence" || c.fault == "hang" {
			limit = 2 * time.Second
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		job := Job{Rank: c.rank, Size: 2, Launcher: OpenMPI, exchange: pmix{c.library}}
		got, leave, err := job.Broadcast(ctx, payload[:MaxPayload*(1-c.rank)])
		if err == nil {
			leave()
			leave()
		}
		cancel()
		if c.wantsError == "" && (err != nil || !bytes.Equal(got, payload)) {
			t.Errorf("rank %d got %d bytes: %v", c.rank, len(got), err)
		} else if c.wantsError != "" && (err == nil || !strings.Contains(err.Error(), c.wantsError)) {
			t.Errorf("got %v, want %q", err, c.wantsError)
		}
		if errors.Is(err, ErrSilent) != (c.fault == "silence") {
			t.Errorf("%q: whether rank 0 is blamed is wrong: %v", c.fault, err)
		}
		if calls, _ := os.ReadFile(filepath.Join(dir, "calls")); string(calls) != c.wantCalls {
			t.Errorf("%q: the calls were %q, want %q", c.fault, calls, c.wantCalls)
		}
	}
}

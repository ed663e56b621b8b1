package result

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestSpoolGivesBackWhatItGot(t *testing.T) {
	folder := t.TempDir()
	for temporary, inMemory := range map[string]bool{folder: false, filepath.Join(folder, "missing"): true} {
		t.Setenv("TMPDIR", temporary)
		var spool Spool
		var want bytes.Buffer
		for i := 0; want.Len() < 5*spoolMemory/2; i++ {
			fmt.Fprintf(io.MultiWriter(&spool, &want), "%999d\n", i)
		}
		for range 2 {
			if got, err := io.ReadAll(spool.Reader()); err != nil || !bytes.Equal(got, want.Bytes()) {
				t.Errorf("%s: read %d bytes of %d, or others: %v", temporary, len(got), want.Len(), err)
			}
		}
		if held := spool.tail.Len(); (held > spoolMemory) != inMemory {
			t.Errorf("%s: %d bytes are in memory", temporary, held)
		}
	}
	if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
		t.Errorf("the folder holds %v (%v)", left, err)
	}
}

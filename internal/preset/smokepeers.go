package preset

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// findLostPeers fails the transfers between GPUs that an NVLink joins, but that have no peer access.
// Those are refused, or staged through the host, so none of them would fail by itself.
func (s *smoke) findLostPeers(transfers []transfer.Transfer) {
	for _, t := range transfers {
		rank, own := t.Exe.Rank, t.Exe.Index
		gpu, prefix := s.Machine.Rank(rank).GPUs[own], s.Machine.Notation().Rank(rank)
		for _, m := range slices.Concat(t.Src, t.Dst) {
			linked := m.Rank == rank && !m.Kind.OnHost() && m.Index < len(gpu.Links) && gpu.Links[m.Index].NVLinks > 0
			if linked && !gpu.Peers[m.Index] && !s.isolated(rank, own) && !s.isolated(rank, m.Index) {
				s.Degrade(result.Finding{
					Part: fmt.Sprintf("%sG%d-%sG%d", prefix, min(own, m.Index), prefix, max(own, m.Index)),
					Kind: string(health.NoPeer), Message: "an NVLink joins the two, but they have no peer access",
				})
			}
		}
	}
}

// isolated reports that a GPU is set up to have no peers.
func (s *smoke) isolated(rank, gpu int) bool {
	if s.vitals[rank] == nil {
		s.vitals[rank] = s.TelemetryOf(rank)
	}
	v := s.vitals[rank][gpu]
	return v.MIG || v.Confidential
}

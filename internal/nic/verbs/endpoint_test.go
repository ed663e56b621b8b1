//go:build cgo

package verbs

import "testing"

// What an endpoint address says goes to the NIC, so one that is accepted must be within what the NIC takes.
func FuzzEndpointAddress(f *testing.F) {
	port := portAddress{RoCE: 2, MTU: 3, MaxMessage: 1 << 30}
	own := endpoint{endpointHeader{Source: true, Active: true, Bytes: 4096, portAddress: port}, []uint32{7, 8}}
	for _, h := range []endpointHeader{{Bytes: 4096, portAddress: port, Address: 1 << 40}, {Bytes: 4096, Down: true}, own.endpointHeader} {
		f.Add(endpoint{h, []uint32{9, 10}}.encode())
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		p, err := own.partner(encoded)
		if err != nil || own.checkReachable(p) != nil {
			return
		}
		if p.Source || p.Active || p.Bytes != own.Bytes || len(p.qpNumbers) != 2 || max(p.PSN, p.qpNumbers[0], p.qpNumbers[1])>>24 != 0 ||
			p.MTU < 1 || p.MTU > 5 || (&traffic{}).chunk(p.portAddress) > int64(p.MaxMessage) {
			t.Errorf("accepted %+v", p)
		}
	})
}

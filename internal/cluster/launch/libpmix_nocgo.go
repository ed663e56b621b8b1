//go:build !cgo

package launch

import "errors"

func openPMIx(string) (pmixClient, error) {
	return nil, errors.New("this program was built without cgo, so it cannot load libpmix")
}

package launch

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "libpmix.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"
)

// libpmix is the real pmixClient.
type libpmix struct{ self C.pmixProc }

// cKey is key for C. It is never freed.
var cKey = C.CString(key)

func openPMIx(library string) (pmixClient, error) {
	path := C.CString(library)
	defer C.free(unsafe.Pointer(path))
	if message := C.pmixLoad(path); message != nil {
		defer C.free(unsafe.Pointer(message))
		return nil, fmt.Errorf("libpmix could not be loaded, and may need its folder in LD_LIBRARY_PATH (%s)", C.GoString(message))
	}
	client := &libpmix{}
	if err := pmixFailure("PMIx_Init", C.pmixInit(&client.self)); err != nil {
		return nil, err
	}
	return client, nil
}

func (*libpmix) publish(text string) error {
	value := C.CString(text)
	defer C.free(unsafe.Pointer(value))
	return pmixFailure("PMIx_Put or PMIx_Commit", C.pmixPublish(cKey, value))
}

// await makes a call that is answered later. The blocking calls would outlast any time limit
// when a rank on another host is missing, and the client could then never be finalised.
func await(ctx context.Context, call func(*C.pmixRequest) C.int) (status C.int, text *C.char, err error) {
	request := (*C.pmixRequest)(C.calloc(1, C.sizeof_pmixRequest))
	status = call(request)
	for status == C.pmixSuccess && C.pmixAnswered(request) == 0 {
		if err := pause(ctx, 5*time.Millisecond); err != nil {
			return 0, nil, err // the library may yet write to the request, so it is not freed
		}
	}
	defer C.free(unsafe.Pointer(request))
	return cmp.Or(status, request.status), request.text, nil
}

func (*libpmix) fence(ctx context.Context) {
	_, _, _ = await(ctx, func(request *C.pmixRequest) C.int { return C.pmixFence(request) })
}

func (l *libpmix) fetch(ctx context.Context) (string, error) {
	status, text, err := await(ctx, func(request *C.pmixRequest) C.int { return C.pmixAsk(request, &l.self, cKey) })
	switch {
	case err != nil:
		return "", err
	case status == C.pmixErrTimeout || status == C.pmixErrNotFound:
		return "", errNotYet
	case status != C.pmixSuccess:
		return "", pmixFailure("PMIx_Get_nb", status)
	case text == nil:
		return "", errors.New("PMIx_Get_nb returned something other than text")
	}
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text), nil
}

func (*libpmix) finalize() { C.pmixFinalize() }

// pmixFailure returns nil for a call that succeeded.
func pmixFailure(call string, status C.int) error {
	if status == C.pmixSuccess {
		return nil
	}
	return fmt.Errorf("%s failed with %s (%d)", call, C.GoString(C.pmixExplain(status)), int(status))
}

package parser_test

import (
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

func ExampleLine() {
	// A program would take the topology from its executor.Engine.
	machine := transfer.Topology{GPUs: make([]transfer.GPU, 3)}

	test, err := parser.Line("-1 (C0->G0->G* 8 64M)", machine)
	if err != nil {
		log.Fatal(err)
	}
	for _, each := range test.Transfers {
		fmt.Println(each, each.SubExecutors, each.Bytes)
	}
	// Output:
	// C0->G0->G0 8 67108864
	// C0->G0->G1 8 67108864
	// C0->G0->G2 8 67108864
}

func ExampleRead() {
	const text = `## Host copies
1 4 (C0->C0->C1)
1 4 (C0->X0->C1)
`
	config, err := parser.Read("host.cfg", strings.NewReader(text), transfer.Topology{})
	for _, entry := range config.Entries {
		fmt.Println(entry.Number, entry.Echo+entry.Test.Line)
	}
	if bad, ok := errors.AsType[parser.Errors](err); ok {
		for _, each := range bad {
			fmt.Println(each)
			fmt.Println(each.Text)
		}
	}
	// Output:
	// 1 ## Host copies
	// 2 1 4 (C0->C0->C1)
	// host.cfg:3:10: expected an executor letter (C G D B T I N E), found "X0"
	// 1 4 (C0->X0->C1)
}

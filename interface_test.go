package transferbench_test

import (
	"flag"
	"fmt"
	"go/types"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/go-transferbench/transferbench/internal/cli"
	"github.com/go-transferbench/transferbench/internal/preset/config"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
)

const interfaceFile = "testdata/interface.txt"

var update = flag.Bool("update", false, "add what is new to "+interfaceFile)

// The file has a line for each name that users may rely on. -update only adds, so that none goes by accident.
func TestTheInterfaceOnlyGrows(t *testing.T) {
	present := slices.Concat(libraryNames(t), commandNames())
	promised := strings.FieldsFunc(readText(t, interfaceFile), func(c rune) bool { return c == '\n' })
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("this is gone or has changed, which breaks its users: %s", line)
		}
	}
	added := slices.DeleteFunc(present, func(line string) bool { return slices.Contains(promised, line) })
	if *update {
		all := slices.Compact(slices.Sorted(slices.Values(append(promised, added...))))
		if err := os.WriteFile(interfaceFile, []byte(strings.Join(all, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("these are new; if they are to stay for good, run go test . -update:\n%s", strings.Join(added, "\n"))
	}
}

// commandNames lists the presets with their arguments, the flags, the variables and the exit codes.
func commandNames() (lines []string) {
	for _, each := range cli.Flags() {
		lines = append(lines, "command: --"+each.Name)
	}
	for verdict := result.Pass; verdict <= result.Stuck; verdict++ {
		lines = append(lines, fmt.Sprintf("command: exit %d %s", verdict, verdict))
	}
	add := func(owner string, group settings.Group) {
		for _, d := range group.Describe() {
			if d.Flag() != "" {
				lines = append(lines, owner+": --"+d.Flag())
			}
			for _, variable := range d.Variables() {
				lines = append(lines, owner+": "+variable)
			}
		}
	}
	for _, group := range settings.Common() {
		add("command", group)
	}
	add("preset config", config.File("").Group())
	for _, p := range cli.Commands() {
		for place, word := range strings.Fields(p.Usage()) {
			lines = append(lines, fmt.Sprintf("preset %s: word %d %s", p.Name, place, word))
		}
		add("preset "+p.Name, p.Group())
	}
	return lines
}

// libraryNames lists what the public packages export, with types and the values of constants.
func libraryNames(t *testing.T) (lines []string) {
	var public []string
	for _, pkg := range load(t, packages.NeedName, "./...") {
		if pkg.Name != "main" && strings.HasPrefix(pkg.PkgPath, module) && !strings.Contains(pkg.PkgPath, "/internal/") {
			public = append(public, pkg.PkgPath)
		}
	}
	for _, pkg := range load(t, packages.NeedName|packages.NeedTypes, public...) {
		for _, name := range pkg.Types.Scope().Names() {
			for _, line := range declarations(pkg.Types.Scope().Lookup(name)) {
				// No other module can name an internal type, so what has one is not promised.
				if !strings.Contains(line, "internal/") {
					lines = append(lines, "package "+pkg.Name+": "+line)
				}
			}
		}
	}
	return lines
}

func load(t *testing.T, mode packages.LoadMode, patterns ...string) []*packages.Package {
	list, err := packages.Load(&packages.Config{Context: t.Context(), Mode: mode}, patterns...)
	if err != nil || len(list) == 0 || packages.PrintErrors(list) > 0 {
		t.Fatalf("loading %s: %v", patterns, err)
	}
	return list
}

// declarations returns a line for an exported object, and for each exported field and method of a type.
func declarations(object types.Object) []string {
	text := func(of types.Type) string {
		if signature, ok := of.(*types.Signature); ok {
			of = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
		}
		return types.TypeString(of, func(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) })
	}
	name := object.Name()
	if !object.Exported() {
		return nil
	}
	if constant, ok := object.(*types.Const); ok {
		return []string{fmt.Sprintf("%s %s = %s", name, text(object.Type()), constant.Val())}
	}
	if _, ok := object.(*types.TypeName); !ok {
		return []string{name + " " + text(object.Type())}
	}
	lines := []string{name + " type " + text(object.Type().Underlying())}
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		lines[0] = name + " type struct"
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, name+"."+field.Name()+" "+text(field.Type()))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, name+"."+method.Obj().Name()+" "+text(method.Type()))
		}
	}
	return lines
}

// unnamed drops the names of parameters, on which no caller depends.
func unnamed(tuple *types.Tuple) *types.Tuple {
	var list []*types.Var
	for each := range tuple.Variables() {
		list = append(list, types.NewParam(0, nil, "", each.Type()))
	}
	return types.NewTuple(list...)
}

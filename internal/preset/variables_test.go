package preset

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/config"
	"github.com/go-transferbench/transferbench/internal/preset/healthcheck"
	"github.com/go-transferbench/transferbench/internal/preset/latency"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/preset/tuning"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// spellingOf returns what a preset says of an environment in which each of the names is set.
func spellingOf(p command.Command, names ...string) (notes string, err error) {
	environ := shared.Map(names, func(name string) string { return name + "=secret" })
	values, _, err := p.Resolve(nil, settings.Input{Getenv: func(string) string { return "" }, Environ: environ}, All()...)
	return strings.Join(values.Notes(), "\n"), err
}

func TestAMisspeltGuardIsAnError(t *testing.T) {
	for typed, meant := range map[string]string{
		"EXPECT_GPU": "EXPECT_GPUS", "expect_gpus": "EXPECT_GPUS", "EXPECTED_GPUS": "EXPECT_GPUS", "EXPECTED_GPU": "EXPECT_GPUS",
		"EXCEPT_GPUS": "EXPECT_GPUS", "EXPECTGPUS": "EXPECT_GPUS", "EXPECT__GPUS": "EXPECT_GPUS", "EXPECT-GPUS": "EXPECT_GPUS",
		"EXPECT_NUM_GPUS": "EXPECT_GPUS", "EXPECT_GPU_COUNT": "EXPECT_GPUS", "EXPECT_NVLINK": "EXPECT_NVLINKS", "EXPECT_NIC": "EXPECT_NICS",
		"EXPECT_PCI_GEN": "EXPECT_PCIE_GEN", "EXPECT_PCIE_GENERATION": "EXPECT_PCIE_GEN", "EXPECT_WIDTH": "EXPECT_PCIE_WIDTH",
		"LIMIT_BIDIR": "LIMIT_BDIR", "LIMIT_UNIDIR": "LIMIT_UDIR", "LIMIT_PEERS": "LIMIT_PEER", "LIMTI_A2A": "LIMIT_A2A", "LIMITS_NIC": "LIMIT_NIC",
		"TB_NUM_RANK": "TB_NUM_RANKS", "TB_RNAK": "TB_RANK", "TB_MASTER_ADDRESS": "TB_MASTER_ADDR", "TB_NICFILTER": "TB_NIC_FILTER",
		"TB_TOKN": "TB_TOKEN", "TB_JOIN_TIME_OUT": "TB_JOIN_TIMEOUT",
	} {
		for _, p := range []command.Command{healthcheck.Preset(), config.File("")} {
			notes, err := spellingOf(p, typed)
			if got := fmt.Sprint(err); notes != "" || !strings.Contains(got, "did you mean "+meant+"?") || strings.Contains(got, "secret") {
				t.Errorf("%s with %s: got the error %q and the notes %q, want an error that suggests %s", p.Name, typed, got, notes, meant)
			}
		}
	}
}

func TestAnotherMisspeltVariableIsAWarning(t *testing.T) {
	for typed, meant := range map[string]string{
		"NUM_ITERATION": "NUM_ITERATIONS", "NUM_ITER": "NUM_ITERATIONS", "num_warmups": "NUM_WARMUPS", "ALWAYS_VALIDTE": "ALWAYS_VALIDATE",
		"GFX_BLOCKSIZE": "GFX_BLOCK_SIZE", "NUM_GPU_DEVICE": "NUM_GPU_DEVICES", "UNROLL": "UNROLLS",
	} {
		if notes, err := spellingOf(tuning.GFXSweep(), typed); err != nil || !strings.HasSuffix(notes, "did you mean "+meant+"?") {
			t.Errorf("%s: got the error %v and the notes %q, want a note that suggests %s", typed, err, notes, meant)
		}
	}
}

func TestOtherVariablesAreLeftAlone(t *testing.T) {
	text, err := os.ReadFile("testdata/foreign-variables.txt")
	if err != nil {
		t.Fatal(err)
	}
	names := strings.Fields(regexp.MustCompile(`#.*`).ReplaceAllString(string(text), ""))
	for _, d := range command.AllSettings(All()...) {
		names = append(names, d.Variables()...)
	}
	for _, p := range []command.Command{config.File(""), healthcheck.Preset(), tuning.GFXSweep(), latency.Empty(), tuning.HBM()} {
		if notes, err := spellingOf(p, names...); err != nil || notes != "" {
			t.Errorf("%s: %v\n%s", p.Name, err, notes)
		}
	}
	if _, _, err := healthcheck.Preset().Resolve(nil, settings.Input{Getenv: func(string) string { return "" }, Environ: []string{"EXPECT_GPU=", "=", "_=x"}}, All()...); err != nil {
		t.Errorf("an empty variable counts as unset, but: %v", err)
	}
}

var (
	integerInText = regexp.MustCompile(`-?\d+`)
	choiceRange   = regexp.MustCompile(`^(-?\d+, )*-?\d+ or -?\d+$`)
	boundedRange  = regexp.MustCompile(`^(?:an integer|a multiple of (\d+))(?: from (-?\d+) to (\d+)|, (-?\d+) or more)?$`)
)

// listedIntegers reads a range as a user would, if it is one of integers.
func listedIntegers(text string) (listed func(n int) bool) {
	text = strings.TrimSuffix(strings.TrimPrefix(text, "a list with commas, each "), "; or a comma alone")
	if choiceRange.MatchString(text) {
		return func(n int) bool { return slices.Contains(integerInText.FindAllString(text, -1), strconv.Itoa(n)) }
	}
	match := boundedRange.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	number := func(text string, absent int) int {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		return absent
	}
	return func(n int) bool {
		return n%number(match[1], 1) == 0 && number(match[2]+match[4], n) <= n && n <= number(match[3], n)
	}
}

func TestEachSettingTakesExactlyTheIntegersThatItLists(t *testing.T) {
	checked := map[string]bool{}
	for _, p := range append(All(), config.File("")) {
		for _, group := range append(settings.Common(), p.Group()) {
			for _, d := range group.Describe() {
				listed := listedIntegers(d.Range)
				redeclared := slices.ContainsFunc(p.Group().Describe(), func(own settings.Description) bool { return own.Name == d.Name && own.Range != d.Range })
				if listed == nil || redeclared || checked[d.Name+d.Range] {
					continue
				}
				checked[d.Name+d.Range] = true
				for _, text := range append(integerInText.FindAllString(d.Range, -1), "-1", "2") {
					bound, _ := strconv.Atoi(text)
					for n := bound - 1; n <= bound+1; n++ {
						in := settings.Input{Arguments: map[string]string{d.Name: strconv.Itoa(n)}, Getenv: func(string) string { return "" }}
						_, err := settings.Resolve(p.Group(), in)
						if refused := strings.Contains(fmt.Sprint(err), "it must be "+d.Range); refused == listed(n) {
							t.Errorf("%s must be %s, and %d gave the error %v", d.Name, d.Range, n, err)
						}
					}
				}
			}
		}
	}
	if len(checked) < 100 {
		t.Errorf("only %d ranges were understood", len(checked))
	}
}

package result

// A Change is one measurement set against the same measurement of an earlier result, or of other machines.
type Change struct {
	// Host is set where the changes of several machines stand together.
	Host string `json:"host,omitempty"`
	Name string `json:"name"`
	// Unit is that of a rate, such as "GB/s", or of a time.
	Unit Unit `json:"unit"`
	// Reference is the old result's median or the fleet's, and Value the median that is compared with it.
	Reference float64 `json:"reference"`
	Value     float64 `json:"value"`
	// Change is Value over Reference, less 1.
	Change Number `json:"change"`
	// P is the chance of so clear a difference from noise alone, where two results were tested for one.
	P       Number  `json:"p"`
	Outcome Outcome `json:"outcome"`
}

// Outcome is what a change amounts to.
type Outcome string

// The outcomes.
const (
	// Same is within the threshold, and Noisy beyond it but within the noise.
	Same   Outcome = "same"
	Noisy  Outcome = "noisy"
	Better Outcome = "better"
	Worse  Outcome = "worse"
	// Untested has too few samples for any change to show.
	Untested Outcome = "untested"
)

// A Group is the machines of a fleet that have the same hardware and were measured in the same way.
type Group struct {
	Hardware  string `json:"hardware"`
	Simulated bool   `json:"simulated"`
	Command   string `json:"command"`
	// Settings are those that tell it from the other groups with that command.
	Settings map[string]string `json:"settings,omitempty"`
	Hosts    []string          `json:"hosts"`
	// Figures counts those that were compared between its machines.
	Figures int `json:"figures"`
}

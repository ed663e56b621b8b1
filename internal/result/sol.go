package result

// SpeedOfLight is the answer of the preset sol. One of its lists has entries.
type SpeedOfLight struct {
	Rooflines []Roofline `json:"gpus,omitempty"`
	Ratings   []Rating   `json:"peaks,omitempty"`
	Estimates []Estimate `json:"estimates,omitempty"`
}

// A Roofline is what limits one GPU. A ridge is the operations for each byte at which its memory and its tensor cores take as long.
type Roofline struct {
	GPU   string `json:"gpu"`
	Model string `json:"model"`
	// Memory is in GB/s, Tensor in TFLOP/s of bfloat16, and Ridge in FLOP a byte.
	Memory Attained `json:"memory_gbps"`
	Tensor Attained `json:"bf16_tflops"`
	Ridge  Attained `json:"ridge_flop_per_byte"`
	// Method is what computed the matrix product.
	Method string   `json:"method"`
	Notes  []string `json:"notes,omitempty"`
}

// Attained is a measured rate beside the rated one. Share is unknown if the rated one is doubtful.
type Attained struct {
	Rated    Number `json:"rated"`
	Doubtful bool   `json:"doubtful"`
	Measured Number `json:"measured"`
	Share    Number `json:"share"`
}

// A Rating is the dense rates of one kind of GPU, by data type.
type Rating struct {
	Name     string            `json:"name"`
	Part     string            `json:"part"`
	SMs      int               `json:"sms"`
	BoostMHz int               `json:"boost_mhz"`
	TFLOPS   map[string]Number `json:"tflops"`
	// Doubtful lists the types whose rates are, and "sms" if that count is.
	Doubtful []string `json:"doubtful,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// An Estimate is the least time that one kind of GPU needs for some work.
type Estimate struct {
	GPU     string `json:"gpu"`
	Terms   []Term `json:"terms"`
	Seconds Number `json:"seconds"`
	// Doubtful means that some term's rate is.
	Doubtful bool `json:"doubtful"`
	// Tokens is how many the work is for, if it is for any. Share is of the most tokens a second.
	Tokens              Number   `json:"tokens"`
	MostTokensPerSecond Number   `json:"most_tokens_per_second"`
	TokensPerSecond     Number   `json:"tokens_per_second"`
	Share               Number   `json:"share"`
	Notes               []string `json:"notes,omitempty"`
}

// A Term is the part of an estimate that is in one data type.
type Term struct {
	Work       string  `json:"work"`
	Type       string  `json:"type"`
	Operations float64 `json:"operations"`
	TFLOPS     Number  `json:"tflops"`
	Seconds    Number  `json:"seconds"`
	Doubtful   bool    `json:"doubtful"`
}

// measuresNothing reports an answer that came from the tables alone.
func (s *SpeedOfLight) measuresNothing() bool {
	return s != nil && len(s.Ratings)+len(s.Estimates) > 0
}

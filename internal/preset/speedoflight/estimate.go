package speedoflight

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/sol"
)

var (
	anyCount      = settings.Type[float64]{Range: "a count such as 4096, 7e9, 7B or 1.5T", Parse: sol.ParseCount}
	positiveCount = settings.Type[float64]{Range: "a number above 0, such as 4096, 7e9, 7B or 1.5T", Parse: func(text string) (float64, bool) {
		count, ok := sol.ParseCount(text)
		return count, ok && count > 0
	}}
	tensorType = settings.Type[sol.Type]{
		Range: "one of " + strings.Join(sol.TypeNames(), ", "), Parse: sol.ParseType,
	}

	modelParameters     = estimateCount("PARAMETERS", positiveCount, "A transformer's parameters, without those of the embedding")
	embeddingParameters = estimateCount("EMBEDDING_PARAMETERS", anyCount, "The parameters of its embedding")
	modelLayers         = estimateCount("LAYERS", anyCount, "Its layers")
	attentionWidth      = estimateCount("ATTENTION_WIDTH", anyCount, "Its heads of attention times the size of each")
	contextLength       = estimateCount("CONTEXT", anyCount, "The tokens in a sequence")
	tokenCount          = estimateCount("TOKENS", positiveCount, "Give the time for this many tokens")
	tokenRate           = estimateCount("TOKENS_PER_SECOND", positiveCount, "What one GPU was measured to reach, to give its share")

	parameterType = settings.Setting[sol.Type]{
		Name: "PARAMETER_TYPE", Source: settings.FlagOnly, Type: tensorType, Default: "bf16",
		Help: "The type in which the parameters are multiplied",
	}.Quiet()
	embeddingType = settings.Setting[sol.Type]{
		Name: "EMBEDDING_TYPE", Source: settings.FlagOnly, Type: tensorType, Unset: "that of the parameters",
		Help: "The type of the embedding and of attention",
	}.Quiet()

	// modelSettings mean something only with modelParameters.
	modelSettings    = []settings.Any{parameterType, embeddingParameters, embeddingType, modelLayers, attentionWidth, contextLength}
	estimateSettings = slices.Concat([]settings.Any{modelParameters}, modelSettings, []settings.Any{tokenCount, tokenRate})
)

func estimateCount(name string, t settings.Type[float64], help string) settings.Setting[float64] {
	return settings.Setting[float64]{Name: name, Source: settings.FlagOnly, Type: t, Help: help}.Quiet()
}

// A namedTerm is one part of the work to estimate.
type namedTerm struct {
	work string
	sol.Term
}

func runEstimate(r *runner.Runner) error {
	name, listed, err := listedTerms(r.Operands)
	if err != nil {
		return err
	}
	terms, err := transformerTerms(r)
	if err != nil {
		return err
	}
	// No operations in a type take no time, even on a GPU that lacks it.
	terms = slices.DeleteFunc(append(terms, listed...), func(t namedTerm) bool { return t.Operations == 0 })
	if len(terms) == 0 {
		return errors.New("there is no work to estimate: give operations as TYPE=COUNT, such as bf16=2e15, or a transformer with --parameters")
	}
	ratings, err := ratingsToEstimate(r, name)
	if err != nil {
		return err
	}
	var (
		answer result.SpeedOfLight
		texts  []string
	)
	for _, rating := range ratings {
		e := estimateOn(rating, terms, r.Settings)
		if e.Share.Above(result.Known(1)) {
			r.Warn(fmt.Sprintf("--tokens-per-second is more than one %s can reach; give the rate of one GPU, and check the counts", e.GPU))
		}
		answer.Estimates, texts = append(answer.Estimates, e), append(texts, estimateText(e, r.Style().Borders))
	}
	r.Answer(strings.Join(texts, "\n"), answer)
	return nil
}

// listedTerms splits the operands into the name of a GPU and a list such as "bf16=2e15,int8=1T".
func listedTerms(operands []string) (name string, terms []namedTerm, err error) {
	var words []string
	for _, word := range strings.Fields(strings.Join(operands, " ")) {
		if !strings.ContainsAny(word, "=:") {
			words = append(words, word)
			continue
		}
		for _, term := range strings.FieldsFunc(word, func(c rune) bool { return c == ',' }) {
			typeName, count, cut := strings.Cut(strings.Replace(term, ":", "=", 1), "=")
			t, isType := sol.ParseType(typeName)
			operations, isCount := sol.ParseCount(count)
			switch {
			case !cut:
				return "", nil, fmt.Errorf("in %q, %q is not TYPE=COUNT, such as bf16=2e15", word, term)
			case !isType:
				return "", nil, fmt.Errorf("the type in %q must be %s", term, tensorType.Range)
			case !isCount:
				return "", nil, fmt.Errorf("the operations in %q must be %s", term, anyCount.Range)
			}
			terms = append(terms, namedTerm{strings.ToLower(typeName), sol.Term{Type: t, Operations: operations}})
		}
	}
	return strings.Join(words, " "), terms, nil
}

// transformerTerms returns the work of training on one token, if the settings describe a transformer.
func transformerTerms(r *runner.Runner) ([]namedTerm, error) {
	v := r.Settings
	if !modelParameters.Given(v) {
		if i := slices.IndexFunc(modelSettings, func(s settings.Any) bool { return given(r, s) }); i >= 0 {
			return nil, fmt.Errorf("--%s needs --parameters", modelSettings[i].Describe().Flag())
		}
		return nil, nil
	}
	switch {
	case modelLayers.Given(v) != attentionWidth.Given(v) || modelLayers.Given(v) != contextLength.Given(v):
		return nil, errors.New("attention needs all of --layers, --attention-width and --context")
	case !modelLayers.Given(v):
		r.Warn("attention is left out; --layers, --attention-width and --context add it")
	}
	if !embeddingParameters.Given(v) {
		r.Warn("the embedding is left out; --embedding-parameters adds it")
	}
	weights, embedding, attention := sol.Transformer{
		Parameters: modelParameters.Get(v), EmbeddingParameters: embeddingParameters.Get(v),
		Layers: modelLayers.Get(v), AttentionWidth: attentionWidth.Get(v), Context: contextLength.Get(v),
		Type: parameterType.Get(v), EmbeddingType: embeddingType.Or(v, parameterType.Get(v)),
	}.Token()
	return []namedTerm{{"parameters", weights}, {"embedding", embedding}, {"attention", attention}}, nil
}

// ratingsToEstimate returns the GPUs that a name fits, or else those present. Of those with the same rates it keeps the first.
func ratingsToEstimate(r *runner.Runner, name string) (distinct []sol.Rating, err error) {
	var all []sol.Rating
	switch {
	case name != "":
		all, err = sol.Find(name)
	case len(r.Machine.GPUs) == 0:
		err = fmt.Errorf("name a GPU to estimate for, such as H200, since none is present: %s", r.Machine.NoGPU)
	default:
		var gpus []int
		gpus, err = shared.ListedGPUs(r)
		for _, gpu := range gpus {
			all = append(all, ratingOf(r.Machine.GPUs[gpu]))
		}
	}
	for _, each := range all {
		if !slices.ContainsFunc(distinct, func(seen sol.Rating) bool {
			return maps.Equal(seen.Rates, each.Rates) && (each.Rates != nil || seen.Name == each.Name)
		}) {
			distinct = append(distinct, each)
		}
	}
	return distinct, err
}

func estimateOn(rating sol.Rating, terms []namedTerm, v *settings.Values) result.Estimate {
	e := result.Estimate{GPU: rating.Name, Notes: rating.Notes}
	tokens := 1.0
	if tokenCount.Given(v) {
		tokens = tokenCount.Get(v)
	}
	var times []result.Number
	for _, term := range terms {
		term.Operations *= tokens
		t := result.Term{Work: term.work, Type: string(term.Type), Operations: term.Operations}
		t.TFLOPS, t.Doubtful = ratedFigure(rating, term.Type)
		if seconds, known := rating.Seconds(term.Term); known {
			t.Seconds = result.Known(seconds)
		}
		e.Terms, times, e.Doubtful = append(e.Terms, t), append(times, t.Seconds), e.Doubtful || t.Doubtful
	}
	e.Seconds = result.Sum(times...)
	if modelParameters.Given(v) || tokenCount.Given(v) || tokenRate.Given(v) {
		e.Tokens = result.Known(tokens)
		e.MostTokensPerSecond = e.Tokens.Over(e.Seconds)
	}
	if tokenRate.Given(v) {
		e.TokensPerSecond = result.Known(tokenRate.Get(v))
		if !e.Doubtful {
			e.Share = e.TokensPerSecond.Over(e.MostTokensPerSecond)
		}
	}
	return e
}

func estimateText(e result.Estimate, borders text.Borders) string {
	var out strings.Builder
	table := text.Table{Borders: borders, Left: []int{0, 1}, Groups: []int{2}}
	table.Heading("Work", "Rate of", "Operations", "TFLOP/s", "Seconds")
	for _, t := range e.Terms {
		table.Row(t.Work, t.Type, fmt.Sprintf("%.4g", t.Operations), ratedText("%.1f", t.TFLOPS, t.Doubtful), ratedText("%.4g", t.Seconds, t.Doubtful))
	}
	table.Rule()
	fmt.Fprintf(&out, "%s\n%sLeast time", e.GPU, &table)
	tokens, ofTokens := e.Tokens.Value()
	if tokens == 1 {
		out.WriteString(" for a token")
	} else if ofTokens {
		fmt.Fprintf(&out, " for %.4g tokens", tokens)
	}
	fmt.Fprintf(&out, ": %s%s\n", ratedText("%.4g s", e.Seconds, e.Doubtful), longTime(e.Seconds))
	if ofTokens {
		fmt.Fprintf(&out, "Most tokens a second: %s\n", ratedText("%.6g", e.MostTokensPerSecond, e.Doubtful))
	}
	if rate, given := e.TokensPerSecond.Value(); given {
		fmt.Fprintf(&out, "Share reached at %.6g tokens a second: %s\n", rate, csv.RatedCell("%.1f%%", e.Share.Times(100)))
	}
	if e.Doubtful {
		out.WriteString("* a ? marks what rests on a doubtful rate, of which no share is given\n")
	}
	for _, note := range e.Notes {
		fmt.Fprintf(&out, "* %s\n", note)
	}
	return out.String()
}

// longTime repeats a long time in a unit that is easier to grasp.
func longTime(f result.Number) string {
	hours, _ := f.Times(1 / time.Hour.Seconds()).Value()
	switch {
	case hours >= 48:
		return fmt.Sprintf(" (%.4g days)", hours/24)
	case hours >= 1:
		return fmt.Sprintf(" (%.3g hours)", hours)
	}
	return ""
}

// Manual writes the manual page and the shell completions, from the declarations that --help is made of.
//
//	go run ./packaging/manual [-version TEXT] [-date DAY] FOLDER
//
// FOLDER is laid out as /usr/local/share is.
package main

import (
	"bytes"
	"embed"
	"flag"
	"log"
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"time"
)

//go:embed templates
var templateFiles embed.FS

// places says where each template's text goes.
var places = map[string]string{
	"page.1":          "man/man1/transferbench.1",
	"completion.bash": "bash-completion/completions/transferbench",
	"completion.zsh":  "zsh/site-functions/_transferbench",
	"completion.fish": "fish/vendor_completions.d/transferbench.fish",
}

func main() {
	log.SetFlags(0)
	version := flag.String("version", "devel", "the version that the page names")
	date := flag.String("date", time.Now().UTC().Format(time.DateOnly), "the date of the page")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: manual [-version TEXT] [-date DAY] FOLDER")
	}
	c := describe()
	c.Version, c.Date = *version, *date
	if err := write(c, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func write(c *program, folder string) error {
	templates, err := template.New("").Funcs(template.FuncMap{
		"join": strings.Join, "trim": strings.TrimSpace,
		"roff": roff, "sh": shellWord, "fish": fishWord, "zshFlag": zshFlag,
	}).ParseFS(templateFiles, "templates/*")
	if err != nil {
		return err
	}
	for name, place := range places {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, name, c); err != nil {
			return err
		}
		path := filepath.Join(folder, place)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, text.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

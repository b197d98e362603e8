package main

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add new names to testdata/api.txt")

// TestExportedNamesStay holds each public package to what it has once exported.
func TestExportedNamesStay(t *testing.T) {
	const golden = "testdata/api.txt"
	text, err := os.ReadFile(golden)
	check(t, err)
	promised, present := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' }), exportedNames(t)
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("programs may depend on this, and it is gone or changed: %s", line)
		}
	}
	if *update && !t.Failed() {
		check(t, os.WriteFile(golden, []byte(strings.Join(present, "\n")+"\n"), 0o644))
		return
	}
	for _, line := range present {
		if !slices.Contains(promised, line) {
			t.Errorf("unexport this, or promise it with go test ./internal/dev/release -run Exported -update: %s", line)
		}
	}
}

func exportedNames(t *testing.T) (lines []string) {
	check(t, filepath.WalkDir("../../..", func(path string, entry os.DirEntry, err error) error {
		name := filepath.Base(path)
		switch {
		case err != nil || name == "..":
			return err
		case entry.IsDir() && (name[0] == '.' || name == "internal" || name == "cmd"):
			return filepath.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil && ast.FileExports(file) {
			for _, declaration := range file.Decls {
				for _, line := range describe(declaration) {
					lines = append(lines, file.Name.Name+"."+line)
				}
			}
		}
		return err
	}))
	slices.Sort(lines)
	return lines
}

// describe has a line for each name, with its type.
func describe(declaration ast.Decl) (lines []string) {
	if function, ok := declaration.(*ast.FuncDecl); ok {
		name := function.Name.Name
		if function.Recv != nil {
			name = strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*") + "." + name
		}
		signature := name + "(" + typesOf(function.Type.Params) + ") " + typesOf(function.Type.Results)
		if !ast.IsExported(name) {
			return nil
		}
		return []string{strings.TrimSpace(signature)}
	}
	for _, spec := range declaration.(*ast.GenDecl).Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for _, name := range spec.Names {
				lines = append(lines, name.Name)
			}
		case *ast.TypeSpec:
			record, isStruct := spec.Type.(*ast.StructType)
			if !isStruct {
				lines = append(lines, spec.Name.Name+" "+types.ExprString(spec.Type))
				continue
			}
			lines = append(lines, spec.Name.Name+" struct")
			for _, field := range record.Fields.List {
				if len(field.Names) == 0 {
					lines = append(lines, spec.Name.Name+" embeds "+types.ExprString(field.Type))
				}
				for _, name := range field.Names {
					lines = append(lines, spec.Name.Name+"."+name.Name+" "+types.ExprString(field.Type))
				}
			}
		}
	}
	return lines
}

// typesOf leaves out the parameters' names, which no caller depends on.
func typesOf(fields *ast.FieldList) string {
	var all []string
	if fields != nil {
		for _, field := range fields.List {
			all = append(all, slices.Repeat([]string{types.ExprString(field.Type)}, max(len(field.Names), 1))...)
		}
	}
	return strings.Join(all, ", ")
}

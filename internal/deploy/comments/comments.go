// Package comments finds the doc comments of a program's own types, which the
// compiler drops. They come from the source where that is still in place, or from a
// copy that "gopf image" has linked in.
package comments

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Table holds one package's comments by Go path, such as "Database" or "Database.Spec.Size".
type Table map[string]string

// Read returns the comments of the package called name in dir, and perhaps those of its
// tests. It passes over what it cannot read: the source may have changed since the build.
func Read(dir, name string, withTests bool) Table {
	// Functions and tests may declare several types of one name, which reflection cannot tell apart.
	global, local := map[string]Table{}, map[string][]Table{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		isTest := strings.HasSuffix(entry.Name(), "_test.go")
		if !strings.HasSuffix(entry.Name(), ".go") || isTest && !withTests {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, entry.Name()), nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil || file.Name.Name != name {
			continue
		}
		for node := range ast.Preorder(file) {
			if group, isGroup := node.(*ast.GenDecl); isGroup && group.Tok == token.TYPE {
				for _, spec := range group.Specs {
					if spec := spec.(*ast.TypeSpec); !isTest && slices.Contains(file.Decls, ast.Decl(group)) {
						global[spec.Name.Name] = ofType(spec, group)
					} else {
						local[spec.Name.Name] = append(local[spec.Name.Name], ofType(spec, group))
					}
				}
			}
		}
	}
	all := Table{}
	for name, tables := range local {
		if len(tables) == 1 && global[name] == nil {
			global[name] = tables[0]
		}
	}
	for _, table := range global {
		maps.Copy(all, table)
	}
	return all
}

func ofType(spec *ast.TypeSpec, group *ast.GenDecl) Table {
	table := Table{}
	if spec.Doc != nil || group.Lparen.IsValid() {
		table.add(spec.Name.Name, spec.Doc)
	} else {
		table.add(spec.Name.Name, group.Doc)
	}
	table.addFields(spec.Name.Name, spec.Type)
	return table
}

// addFields goes through pointers, lists and maps to a struct that has no name of its own.
func (t Table) addFields(path string, goType ast.Expr) {
	switch goType := goType.(type) {
	case *ast.StarExpr:
		t.addFields(path, goType.X)
	case *ast.ArrayType:
		t.addFields(path, goType.Elt)
	case *ast.MapType:
		t.addFields(path, goType.Value)
	case *ast.StructType:
		for _, field := range goType.Fields.List {
			for _, name := range field.Names {
				if name.IsExported() {
					t.add(path+"."+name.Name, cmp.Or(field.Doc, field.Comment))
					t.addFields(path+"."+name.Name, field.Type)
				}
			}
		}
	}
}

// add leaves out what Kubernetes' own generators do: markers, TODOs, and all after "---".
func (t Table) add(path string, comment *ast.CommentGroup) {
	var text strings.Builder
	for line := range strings.Lines(comment.Text()) {
		trimmed := strings.TrimSpace(line)
		if trimmed == "---" {
			break
		}
		if !strings.HasPrefix(trimmed, "+") && !strings.HasPrefix(trimmed, "TODO") {
			text.WriteString(line)
		}
	}
	if description := strings.TrimSpace(text.String()); description != "" {
		t[path] = description
	}
}

// Within reports whether a package's path is a module's, or lies below it.
func Within(pkg, module string) bool { return strings.HasPrefix(pkg+"/", module+"/") }

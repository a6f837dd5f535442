package contain_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// bare lists the places in a file that start a goroutine whose panic would end the process.
func bare(file *ast.File) (places []token.Pos) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.GoStmt:
			places = append(places, n.Pos())
		case *ast.SelectorExpr:
			if name := types.ExprString(n); name == "sync.WaitGroup" || strings.HasPrefix(name, "errgroup.") {
				places = append(places, n.Pos())
			}
		case *ast.CallExpr:
			if called, ok := n.Fun.(*ast.SelectorExpr); ok && slices.Contains(takeAFunction, called.Sel.Name) && !contains(n.Args[1]) {
				places = append(places, n.Pos())
			}
		}
		return true
	})
	return places
}

// takeAFunction run their second argument in another goroutine.
var takeAFunction = []string{"AfterFunc", "AddCleanup", "SetFinalizer", "DoChan"}

func contains(work ast.Expr) (found bool) {
	ast.Inspect(work, func(node ast.Node) bool {
		if name, ok := node.(*ast.Ident); ok && name.Name == "contain" {
			found = true
		}
		return !found
	})
	return found
}

func TestEveryGoroutineOfTheProgramStartsInThisPackage(t *testing.T) {
	t.Parallel()
	files := token.NewFileSet()
	for _, top := range []string{"cmd", "internal", "proxy", "rules"} {
		require.NoError(t, filepath.WalkDir(filepath.Join("..", "..", top), func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "pvesim", entry.Name() == "contain":
				return filepath.SkipDir
			case !strings.HasSuffix(path, ".go"), strings.HasSuffix(path, "_test.go"):
				return nil
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			require.NoError(t, err)
			for _, place := range bare(file) {
				t.Errorf("%s: use contain.Go, contain.Group or contain.Func", files.Position(place))
			}
			return nil
		}))
	}
}

func TestEachWayToStartABareGoroutineIsFound(t *testing.T) {
	t.Parallel()
	file, err := parser.ParseFile(token.NewFileSet(), "", `package p
		var a sync.WaitGroup
		var b errgroup.Group
		func f() { go f(); time.AfterFunc(0, f); group.DoChan("", f); time.AfterFunc(0, contain.Func(f)); contain.Go(f) }`, 0)
	require.NoError(t, err)
	require.Len(t, bare(file), 5)
}

package pvesim

import (
	"strings"
	"sync"
)

// where says which process serves a route.
type where int

const (
	inProxy  where = 0
	onNode   where = 1 // relayed to the node in the path
	inDaemon where = 2 // relayed to pvedaemon
	asRoot         = onNode | inDaemon
)

type handler func(*request) (any, error)

type route struct {
	path   string
	key    string // method and path
	where  where
	allow  func(*request) error // nil lets any valid credential in
	schema schema
	run    handler
}

// router is a tree of path segments. As in Proxmox, a level has fixed names or one variable.
type router struct {
	fixed    map[string]*router
	variable string
	next     *router
	methods  map[string]*route
}

var (
	routeTree  router
	routesOnce sync.Once
)

func routes() *router {
	routesOnce.Do(func() { addRoutes(&routeTree) })
	return &routeTree
}

// add registers "METHOD /path". The path's variables join the parameters in spec, which may give them a type.
func (t *router) add(key string, w where, allow func(*request) error, spec string, run handler) {
	method, path, _ := strings.Cut(key, " ")
	for segment := range strings.SplitSeq(path[1:], "/") {
		if name, ok := strings.CutPrefix(segment, "{"); ok {
			t.variable = strings.TrimSuffix(name, "}")
			word := t.variable
			if word == "vmid" {
				word += ":vmid"
			}
			spec = word + " " + spec
			if t.next == nil {
				t.next = &router{}
			}
			t = t.next
			continue
		}
		if t.fixed == nil {
			t.fixed = map[string]*router{}
		}
		if t.fixed[segment] == nil {
			t.fixed[segment] = &router{}
		}
		t = t.fixed[segment]
	}
	if t.methods == nil {
		t.methods = map[string]*route{}
	}
	t.methods[method] = &route{path: path, key: key, where: w, allow: allow, schema: newSchema(spec), run: run}
}

func (t *router) find(method, path string) (*route, map[string]string) {
	var inPath map[string]string
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for i, segment := range segments {
		if t.next == nil {
			if t = t.fixed[segment]; t == nil {
				return nil, nil
			}
			continue
		}
		if strings.ContainsAny(segment, " \t\r\f\v") {
			return nil, nil
		}
		if inPath == nil {
			inPath = map[string]string{}
		}
		if t.variable == "volume" || t.variable == "cidr" { // these have slashes in them
			inPath[t.variable] = strings.Join(segments[i:], "/")
			return t.next.methods[method], inPath
		}
		inPath[t.variable], t = segment, t.next
	}
	return t.methods[method], inPath
}

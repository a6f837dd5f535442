package core

import (
	"strings"

	"github.com/pvegate/pvegate/internal/core/record"
)

// sealed has encrypted values that are only kept here, such as certificates.
var sealed = record.Define[[]byte]("sealed")

// Sealed returns a kept value, or nil.
func (v View) Sealed(name string) []byte { return sealed.Value(v.Records(), name) }

// SealedNames lists the kept values whose names begin with prefix.
func (v View) SealedNames(prefix string) (names []string) {
	for name := range sealed.All(v.Records()) {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names
}

// Keep stores a sealed value under a name, or removes it if it is nil.
func (tx *Tx) Keep(name string, value []byte) {
	if value == nil {
		sealed.Remove(tx.Batch, name)
		return
	}
	sealed.Put(tx.Batch, name, value)
}

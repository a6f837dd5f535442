package findings

var Orphaned = orphaned

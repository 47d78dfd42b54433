package shardkeel

// Presence lets a watch on a socket join the type's entities, say up to 1 KiB of itself, and learn
// who else is there. That lives in the memory of the entity's owner, and nothing of it is stored.
func Presence() TypeOption {
	return typeOption(func(d *typeDecl) { d.presence = true })
}

package heap

// GrowStack gives a new goroutine a stack of 16 KiB in one cheap step. The runtime
// would otherwise copy the stack several times, each time with more frames on it.
//
//go:noinline
func GrowStack() {
	var frame [10 << 10]byte
	keep(frame[:])
}

//go:noinline
func keep([]byte) {}

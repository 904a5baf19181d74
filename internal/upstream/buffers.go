package upstream

import (
	"net/http/httputil"
	"sync"
)

// CopyBuffers spares each response the 32 KB that a ReverseProxy would make to copy it.
var CopyBuffers httputil.BufferPool = &bufferPool{sync.Pool{New: func() any { return new(copyBuffer) }}}

type copyBuffer = [32 << 10]byte

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte    { return p.pool.Get().(*copyBuffer)[:] }
func (p *bufferPool) Put(buf []byte) { p.pool.Put((*copyBuffer)(buf)) }

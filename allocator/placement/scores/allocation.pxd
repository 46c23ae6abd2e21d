cdef object _floor(object points)
cdef object _natural(object points)

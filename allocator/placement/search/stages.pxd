cpdef object passing(object filters, object pod, object rows, object count)
cpdef bint passes(object filters, object pod, object row)
cpdef object add_scores(object total, object scores, object pod, object rows)

cpdef void add_into(object sums, object amounts, object times=*)

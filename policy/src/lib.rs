//! Every Gridmoot scheduling decision, as pure code.

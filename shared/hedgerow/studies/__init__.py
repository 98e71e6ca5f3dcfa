"""The experiments of Kalnishkan's slides on sleeping experts, for any log."""

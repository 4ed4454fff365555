"""The functions that join the stages. `converter` exports them."""

# Joins the parts of the page that `ingot inspect --html` writes into page.inc, a C++ string literal.

function(ingot_read_page_parts variable)
  set(whole "")
  foreach(part ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${part})
    file(READ ${CMAKE_CURRENT_LIST_DIR}/${part} text)
    string(APPEND whole "${text}")
  endforeach()
  set(${variable} "${whole}" PARENT_SCOPE)
endfunction()

ingot_read_page_parts(page page.html)
ingot_read_page_parts(style page.css)
ingot_read_page_parts(script text.js graph.js details.js page.js)
string(REPLACE "{{style}}" "${style}" page "${page}")
string(REPLACE "{{script}}" "${script}" page "${page}")
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/page.inc CONTENT "R\"embedded(@page@)embedded\"" @ONLY)
